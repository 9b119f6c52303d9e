//! Who may delegate to whom, how deep and how wide.

use hcx_policy::{Verdict, deny, facts, spawn::Request};

hcx_policy::gate!(spawn, decide);
hcx_policy::validate_settings!(Settings);

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    max_depth: u32,
    max_children: u32,
    require_mission: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_depth: 4,
            max_children: 64,
            require_mission: false,
        }
    }
}

fn decide(request: Request) -> Verdict {
    let Settings {
        max_depth,
        max_children,
        require_mission,
    } = hcx_policy::settings();
    let (Some(parent), Some(role)) = (request.parent_role, request.role) else {
        if require_mission {
            return deny(
                "require_mission",
                "Sub-agents need a mission here. Use $prism, or do the work yourself.",
            );
        }
        return Verdict::Allow;
    };
    let allowed = facts::find_role(&parent)
        .map(|role| role.may_spawn)
        .unwrap_or_default();
    if allowed.is_empty() {
        return deny(
            "may_spawn",
            format!("{parent} may not delegate. Do the work yourself."),
        );
    }
    if !allowed.contains(&role) {
        return deny(
            "may_spawn",
            format!(
                "{parent} may not spawn {role}. Use {}.",
                allowed.join(" or ")
            ),
        );
    }
    if request.depth > max_depth {
        return deny(
            "max_depth",
            format!("Tasks nest at most {max_depth} deep. Do the work yourself."),
        );
    }
    if request.siblings >= max_children {
        let message = format!(
            "A parent gets at most {max_children} tasks. Merge tasks, or finish with these."
        );
        return deny("max_children", message);
    }
    Verdict::Allow
}
