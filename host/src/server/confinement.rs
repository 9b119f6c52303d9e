//! Keeps a team's client to what its token may name.

use crate::domain::{Access, AgentId, Result, Scope, Token};
use crate::engine::Operation;
use crate::features::handoffs::workstreams::SetBinding;
use crate::protocol::{Body, Request};

/// Confines a request to its token. The scope must be within the token's reach, and every id that
/// the client gives is put into the token's namespace.
pub fn confine(mut request: Request, token: Token) -> Result<Request> {
    request.scope = Scope::named(&request.scope.0)?;
    // A repository that is bound to a scope beyond its token's must still be able to come back.
    if let Some(only) = &token.scope
        && matches!(&request.body, Body::Tool { name, .. } if name == SetBinding::NAME)
    {
        request.scope = only.clone();
    }
    token.require_reach(&request.scope)?;
    request
        .rule_scopes
        .retain(|scope| token.require_reach(scope).is_ok());
    let caller = &mut request.caller;
    let name = &token.name;
    if caller.id != AgentId::Operator || token.access == Access::Agent {
        caller.id = caller.id.under(name);
    }
    for thread in [
        &mut caller.thread_info.session,
        &mut caller.thread_info.parent,
    ]
    .into_iter()
    .flatten()
    {
        *thread = thread.under(name);
    }
    // A workplace that names no machine would be taken for one on the server itself.
    caller
        .workplace
        .take_if(|workplace| workplace.machine.is_none());
    caller.bus_name.take_if(|_| token.scope.is_some());
    if let Body::Hook(hook) = &mut request.body {
        let writes = token.access != Access::ReadOnly;
        hook.event.place_under(name);
        hook.on_bus &= writes && token.scope.is_none();
        hook.prompt
            .iter_mut()
            .for_each(|prompt| prompt.capture &= writes);
    }
    Ok(Request {
        token: Some(token),
        ..request
    })
}
