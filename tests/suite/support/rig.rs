//! A real host, in a scratch home and a network namespace that has only loopback.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub use super::cluster::tools;
use super::model::Model;
use super::{Ran, Value, World, json};

pub const LATEST: &str = "0.177.3";
const OLDEST: &str = "0.148.0";
const CLAUDE: &str = "2.1.358";
const ISOLATED: &str = "HCX_TEST_ISOLATED";

/// A table of functions that take a [`Rig`], each with the hosts to run it in. `oldest_codex` is for a whole mission, and for
/// where that version behaves differently.
#[macro_export]
macro_rules! in_hosts {
    ($($name:ident: $($host:ident)+;)+) => {$(
        mod $name {$(
            #[test]
            fn $host() {
                $crate::support::rig::isolated(|| super::$name($crate::support::rig::Rig::$host()));
            }
        )+}
    )+};
}

pub fn is_isolated() -> bool {
    std::env::var_os(ISOLATED).is_some()
}

/// Runs the current test again in namespaces of its own, where `test` then runs. No process outlives them.
pub fn isolated(test: impl FnOnce()) {
    if is_isolated() {
        return test();
    }
    super::world::compiled_policies();
    let name = std::thread::current().name().unwrap().to_owned();
    let is_root = Path::new("/proc/self").metadata().unwrap().uid() == 0;
    let mut command = Command::new("timeout");
    command
        .args([
            "-s",
            "KILL",
            "300",
            "unshare",
            "--net",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ])
        .args((!is_root).then_some("--map-root-user"));
    // The shell stays as the first process, which collects the orphans.
    command
        .args([
            "sh",
            "-c",
            "PATH=$PATH:/usr/sbin:/sbin ip link set lo up && \"$@\"; exit $?",
            "sh",
        ])
        .arg(std::env::current_exe().unwrap());
    let output = command
        .args(["--exact", &name])
        .env(ISOLATED, "1")
        .output()
        .expect("`timeout` and `unshare` are needed");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && said.contains("1 passed"),
        "{}\n{said}",
        output.status
    );
}

/// The command line of every process. Inside `isolated`, those are the test's own.
pub fn processes() -> Vec<String> {
    let lines = Path::new("/proc")
        .read_dir()
        .unwrap()
        .flatten()
        .filter_map(|it| std::fs::read(it.path().join("cmdline")).ok());
    lines
        .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
        .collect()
}

fn only_entry(folder: PathBuf, wanted: impl Fn(&str) -> bool) -> PathBuf {
    let entries = folder
        .read_dir()
        .unwrap_or_else(|_| panic!("{} is missing: run scripts/test", folder.display()));
    entries
        .map(|entry| entry.unwrap().path())
        .find(|path| wanted(&path.file_name().unwrap().to_string_lossy()))
        .unwrap()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Codex,
    Claude,
}

pub struct Rig {
    pub world: World,
    pub model: Model,
    pub host: Host,
    pub program: PathBuf,
}

impl Rig {
    /// Each of these is a trusted project, with nothing of hcx's in it yet, on a machine that has only this host.
    pub fn codex() -> Self {
        Self::with_codex(World::new(), Model::serve(), LATEST)
    }

    pub fn oldest_codex() -> Self {
        Self::with_codex(World::new(), Model::serve(), OLDEST)
    }

    pub fn claude() -> Self {
        Self::with_claude(World::new(), Model::serve())
    }

    /// The same user and project, with Claude Code installed too.
    pub fn beside_claude(&mut self) -> Self {
        let other = Self::with_claude(
            self.world.with_variable("PATH", &self.world.env["PATH"]),
            self.model.clone(),
        );
        self.world.env.clone_from(&other.world.env);
        other
    }

    fn of(mut world: World, model: Model, host: Host, program: PathBuf) -> Self {
        assert!(is_isolated(), "a host runs only inside `isolated`");
        world.set(
            "PATH",
            format!(
                "{}:{}",
                world.env["PATH"],
                program.parent().unwrap().display()
            ),
        );
        Self {
            world,
            model,
            host,
            program,
        }
    }

    fn with_claude(mut world: World, model: Model) -> Self {
        let native = only_entry(
            tools().join(format!("claude-{CLAUDE}/node_modules/@anthropic-ai")),
            |name| name.starts_with("claude-code-") && !name.ends_with("musl"),
        );
        model.find_children_in(world.user.join(".claude/projects"));
        let key = "made-up-key";
        world.set(
            "ANTHROPIC_BASE_URL",
            format!("http://127.0.0.1:{}", model.port),
        );
        world.set("ANTHROPIC_API_KEY", key);
        world.set("CLAUDE_CODE_MAX_RETRIES", 0);
        world.set("CLAUDE_CODE_TMPDIR", world.user.join("tmp").display());
        // The first has it say which requests are on the side.
        for switch in [
            "CLAUDE_CODE_GATEWAY_HINT_HEADERS",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ] {
            world.set(switch, 1);
        }
        let trust = json!({ world.project.to_str().unwrap(): { "hasTrustDialogAccepted": true } });
        let state = json!({ "hasCompletedOnboarding": true, "customApiKeyResponses": { "approved": [key], "rejected": [] }, "projects": trust });
        world.write("../.claude.json", state.to_string());
        let rig = Self::of(world, model, Host::Claude, native.join("claude"));
        rig.world.write(
            rig.config(),
            json!({ "permissions": { "defaultMode": "acceptEdits", "allow": ["Bash"] } })
                .to_string(),
        );
        rig
    }

    pub fn with_codex(world: World, model: Model, version: &str) -> Self {
        let native = only_entry(
            tools().join(format!("codex-{version}/node_modules/@openai")),
            |name| name.starts_with("codex-"),
        );
        let program = only_entry(native.join("vendor"), |_| true).join("bin/codex");
        let rig = Self::of(world, model, Host::Codex, program);
        let (port, project) = (rig.model.port, rig.world.project.display());
        let config = format!(
            "model = 'gpt-5.6-sol'\nmodel_reasoning_effort = 'high'\nmodel_provider = 'scripted'\n\
             model_auto_compact_token_limit = 200000\ncheck_for_update_on_startup = false\nweb_search = 'disabled'\n\
             analytics.enabled = false\nfeedback.enabled = false\n\n\
             [features]\napps = false\nremote_plugin = false\nplugins = false\n\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = 'http://127.0.0.1:{port}/v1'\nwire_api = 'responses'\n\
             request_max_retries = 0\nstream_max_retries = 0\n\n[projects.'{project}']\ntrust_level = 'trusted'\n"
        );
        rig.world.write(rig.config(), config);
        rig
    }

    /// Whether this version runs a hook before each model request, and so can hold a thread.
    pub fn can_hold(&self) -> bool {
        !self.program.to_string_lossy().contains(OLDEST)
    }

    /// One of two things, by the host.
    pub fn either<T>(&self, codex: T, claude: T) -> T {
        if self.host == Host::Codex {
            codex
        } else {
            claude
        }
    }

    /// Changes a file of JSON. One that is missing counts as empty.
    pub fn edit_json(&self, path: impl AsRef<Path>, change: impl FnOnce(&mut Value)) {
        let text = std::fs::read_to_string(self.world.project.join(&path)).unwrap_or("{}".into());
        let mut value = serde_json::from_str(&text).unwrap();
        change(&mut value);
        self.world.write(path, value.to_string());
    }

    /// Has the user keep a folder from agents.
    pub fn deny(&self, folder: &Path) {
        let (config, folder) = (self.config(), folder.display());
        match self.host {
            Host::Codex => {
                let profile = format!(
                    "[permissions.mine]\nextends = ':workspace'\nfilesystem.'{folder}' = 'deny'\n"
                );
                self.world.write(
                    &config,
                    format!(
                        "default_permissions = 'mine'\n{}\n{profile}",
                        self.world.read(&config)
                    ),
                );
            }
            Host::Claude => self.edit_json(config, |it| {
                it["permissions"]["deny"] = json!([format!("Read(/{folder}/**)")])
            }),
        }
    }

    pub fn config(&self) -> PathBuf {
        self.world
            .user
            .join(self.either(".codex/config.toml", ".claude/settings.json"))
    }

    /// Sets the project up with these settings, and trusts the hooks.
    pub fn init(&self, settings: &str) -> (&World, &Model) {
        self.world.write(".codex/hcx.toml", settings);
        self.world.hcx(&["init", "--trust-hooks"]).ok();
        (&self.world, &self.model)
    }

    /// Starts the host unattended. The arguments are as `codex exec` takes them, with the prompt last.
    pub fn start(&self, arguments: &[&str]) -> Child {
        let mut command = self.world.command(&self.program);
        match (self.host, arguments) {
            (Host::Codex, _) => command.args(["exec", "--json"]).args(arguments),
            (Host::Claude, [flags @ .., prompt]) => {
                let prompt = prompt
                    .strip_prefix('$')
                    .map_or(prompt.to_string(), |skill| format!("/{skill}"));
                command.args(["-p", &prompt, "--output-format", "stream-json", "--verbose"]);
                match flags {
                    ["resume", "--last"] => command.arg("--continue"),
                    ["resume", thread] => command.args(["--resume", thread]),
                    ["-C", folder] => command.current_dir(self.world.project.join(folder)),
                    _ => command.args(flags),
                }
            }
            (Host::Claude, []) => panic!("there is no prompt"),
        };
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    #[track_caller]
    pub fn exec(&self, arguments: &[&str]) {
        Ran::finish(self.start(arguments)).ok();
    }
}
