//! `hcx token`.

use crate::cli::terminal::output::{DIM, Output, remark, table};
use crate::cli::terminal::shell::ask;
use crate::domain::text::printable;
use crate::domain::{Access, Digest, Result, TokenName};
use crate::features::admin::tokens::{Create, List, Revoke};
use crate::os::random;

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token, and print it this once
    Create {
        /// A name for the person or the machine that will use it
        name: TokenName,
        /// What it may do: agent, operator or read-only
        #[arg(long, default_value = "agent", value_parser = |word: &str| serde_json::from_value::<Access>(word.into()))]
        access: Access,
        /// Confine it to one scope, as `hcx scope` shows it
        #[arg(long)]
        scope: Option<String>,
    },
    /// Show every token, without its secret
    List,
    /// Refuse a token from its next request on
    Revoke {
        /// Its name, as `hcx token list` shows it
        name: TokenName,
    },
}

impl Token {
    pub fn run(self, output: &Output) -> Result<()> {
        match self {
            Self::Create {
                name,
                access,
                scope,
            } => {
                let secret = format!("hcx_{}", random::word()?);
                let (_, mut reply) = ask(&Create {
                    name,
                    access,
                    scope,
                    digest: Digest::of(&secret),
                })?;
                reply["token"] = secret.as_str().into();
                output.show(&reply, || {
                    remark(
                        DIM,
                        "note",
                        "Only its digest is stored. The client takes it in HCX_TOKEN.",
                    );
                    secret
                })
            }
            Self::List => {
                let (list, reply) = ask(&List {})?;
                let rows = list.tokens.iter().map(|it| {
                    let scope = it
                        .scope
                        .as_ref()
                        .map_or("all".into(), |scope| printable(&scope.0));
                    let revoked = it.revoked_at.map_or("-".into(), |at| at.to_string());
                    format!(
                        "{}\t{}\t{scope}\t{}\t{revoked}",
                        it.name, it.access, it.created_at
                    )
                });
                output.show(&reply, || {
                    table("TOKEN\tACCESS\tSCOPE\tCREATED\tREVOKED", rows)
                })
            }
            Self::Revoke { name } => output.show(&ask(&Revoke { name: name.clone() })?.1, || {
                format!("Revoked {name}.")
            }),
        }
    }
}
