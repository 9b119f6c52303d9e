//! `hcx inbox`, and the commands that settle a request or a task's item.
use crate::cli::terminal::ids;
use crate::cli::terminal::output::{BOLD, DIM, Output, YELLOW, indented, paint, remark, spending};
use crate::cli::terminal::paths::from_root;
use crate::cli::terminal::shell::{
    Identity, as_operator, client, client_despite_broken_settings, read_text,
};
use crate::domain::text::{printable, some_of};
use crate::domain::{Code, Error, ItemId, Result, State, TaskId, Text};
use crate::features::approvals::answers::Decided;
use crate::features::inbox::items::Item;
use crate::features::inbox::settle::{Settle, Settled, Verb};

const MAX_TEXT_BYTES: u64 = 64 << 10;

pub fn list(output: &Output) -> Result<()> {
    let (inbox, reply) = client_despite_broken_settings()?.inbox(Identity::default().caller()?)?;
    output.show(&reply, || {
        let mut parts: Vec<_> = inbox.items.iter().map(draw_item).collect();
        if inbox.more_candidates > 0 {
            parts.push(format!(
                "Older memory candidates: {}. `hcx memory review` lists them.",
                inbox.more_candidates
            ));
        }
        if parts.is_empty() {
            "Nothing in this project needs you.".into()
        } else {
            parts.join("\n")
        }
    })
}

pub fn draw_item(item: &Item) -> String {
    let mut text = format!("{}\n", paint(BOLD, printable(&item.title)));
    let used = item
        .limit
        .as_ref()
        .map(|row| spending(&row.used, &row.limit));
    let threads = item
        .threads
        .as_ref()
        .map(|names| format!("Halted: {}", some_of(names)));
    let protected = item.protected.as_ref().map(|paths| {
        format!(
            "Accept these only if they may stand, since they define a check. They changed while \
             it was under way: {}",
            some_of(paths)
        )
    });
    for detail in [&item.text, &item.reason, &protected, &used, &threads]
        .into_iter()
        .flatten()
    {
        text += &indented(detail);
    }
    text + &draw_commands(item)
}

pub fn draw_commands(item: &Item) -> String {
    let first = format!(
        "  {} {}\n",
        paint(DIM, "$"),
        paint(YELLOW, printable(&item.command))
    );
    let other = item
        .may_be_remembered
        .map(|_| format!("{} --always", item.command))
        .into_iter()
        .chain(item.other_command.clone())
        .map(|command| format!("  {} {}\n", paint(DIM, "$"), printable(&command)));
    first + &other.collect::<String>()
}

/// Joins the words of a text that was typed with no quotes. A lone `-` stands for stdin.
fn text_of(words: &[String]) -> Result<Text> {
    let arguments: Vec<_> = std::env::args().collect();
    if !arguments.windows(words.len()).any(|typed| typed == words) {
        return Code::InvalidArgument.refuse(
            "A word in the text was read as an option.",
            "Put the text in quotes.",
        );
    }
    let shorten = |error: Error| match error.code {
        Code::TooLarge => Error {
            hint: "Put it in a file of the project, and name that file.".into(),
            ..error
        },
        _ => error,
    };
    let text = match words {
        [only] if only == "-" => read_text("-".as_ref(), MAX_TEXT_BYTES)
            .map_err(shorten)?
            .trim()
            .into(),
        _ => words.join(" "),
    };
    Text::try_from(text).map_err(|_| {
        Code::InvalidArgument.error(
            "The text is blank.",
            "Say something that an agent can act on.",
        )
    })
}

const NEXT: &str = "The director hears of it at its next step. If the session is waiting or has exited, \
                    resume it and tell it to go on.";

#[derive(clap::Args)]
pub struct Answer {
    /// The task, such as t3
    #[arg(value_parser = ids::parse::<TaskId>)]
    task: TaskId,
    /// The answer, or what to do about a failure; - reads it from stdin
    #[arg(required_unless_present = "allow", allow_negative_numbers = true)]
    text: Vec<String>,
    /// Also let the task edit this path; give it once for each
    #[arg(long, value_name = "PATH")]
    allow: Vec<String>,
}

impl Answer {
    pub fn run(self, output: &Output) -> Result<()> {
        let answer = operation(ItemId::Task(self.task), Verb::Answer, &self.text)?;
        settle(
            output,
            &Settle {
                allow: self.allow,
                ..answer
            },
        )
    }
}

fn operation(id: ItemId, verb: Verb, words: &[String]) -> Result<Settle> {
    let text = (!words.is_empty()).then(|| text_of(words)).transpose()?;
    Ok(Settle {
        id,
        verb,
        text,
        accept: vec![],
        allow: vec![],
        seen: None,
        for_task: false,
        always: false,
    })
}

fn settle(output: &Output, operation: &Settle) -> Result<()> {
    let (settled, reply) = loop {
        // Hooks go on holding a thread for its request while a settings file is broken.
        let client = match operation.id {
            ItemId::Request(_) => client_despite_broken_settings()?,
            ItemId::Task(_) => client()?,
        };
        match (
            as_operator(client, |client, caller| client.settle(caller, operation)),
            operation.id,
        ) {
            (Err(error), _) if error.code == Code::CheckRunning => {
                remark(DIM, "note", "Its checks are still running.")
            }
            (Err(error), ItemId::Task(id)) if operation.verb != Verb::Answer => {
                return Err(for_a_person(id, error));
            }
            (outcome, _) => break outcome?,
        }
    };
    let id = operation.id;
    if let Settled::Request(Decided {
        exact: Some(exact), ..
    }) = &settled
        && operation.always
    {
        let machine = client_despite_broken_settings()?.machine;
        crate::config::user_file::add(
            &machine.environment.home,
            &machine.project,
            "always",
            exact,
        )?;
    }
    output.show(&reply, || match (operation.verb, settled) {
        (_, Settled::Request(Decided { state, action, .. })) => format!(
            "{id}, to {}, is {state}. A held agent carries on now. If the session is waiting or has \
             exited, resume it and tell it to go on.",
            printable(&action)
        ),
        (verb, Settled::Task(task)) => match (verb, task.state) {
            (Verb::Answer, _) => format!("Your answer is stored on {id}. {NEXT}"),
            (Verb::Approve, State::Committed) => format!("{id} is accepted, and now shows as committed. hcx makes no git commit. {NEXT}"),
            (Verb::Approve, _) => format!(
                "{id} is approved. Its files are on another machine, so its parent runs the \
                 checks and accepts it. {NEXT}"
            ),
            (Verb::Reject, State::Failed) => {
                format!("That was {id}'s last attempt, so it has failed. {NEXT}")
            }
            (Verb::Reject, _) => format!("{id} goes back for another attempt. {NEXT}"),
        },
    })
}

#[derive(clap::Args)]
pub struct Approve {
    /// A task whose result is approved, or a request
    #[arg(value_parser = ids::parse::<ItemId>)]
    id: ItemId,
    /// Let a request through every time that its task makes it, not just once
    #[arg(long)]
    for_task: bool,
    /// Never ask about this exact command in this project again
    #[arg(long)]
    always: bool,
    /// Kept with the verdict
    notes: Vec<String>,
    /// Accept this changed file as it is, even a protected one; may be repeated
    #[arg(long, value_name = "PATH")]
    accept: Vec<String>,
}

impl Approve {
    pub fn run(self, output: &Output) -> Result<()> {
        // The inbox names a file from the project's root, and a person may name it from where they stand.
        let accept = [from_root(&self.accept)?, self.accept].concat();
        settle(
            output,
            &Settle {
                accept,
                for_task: self.for_task,
                always: self.always,
                ..operation(self.id, Verb::Approve, &self.notes)?
            },
        )
    }
}

/// The hints of a review name the tools that an agent would call.
fn for_a_person(id: TaskId, error: Error) -> Error {
    let hint = match error.code {
        Code::CheckFailed => format!(
            "`hcx show {id}` has its output. Fix the files and approve again, or run `hcx reject \
             {id} REASON`."
        ),
        Code::StaleEvidence => format!("Look at `hcx diff {id}`, then approve it again."),
        Code::PolicyDenied if error.policy.as_deref() == Some("writes") => format!(
            "Add `--accept PATH` for each file that may stand, or run `hcx reject {id} REASON`."
        ),
        Code::InvalidState => "Only a result that has been handed in can be judged. `hcx inbox` \
                               lists what waits for you."
            .into(),
        _ => return error,
    };
    Error { hint, ..error }
}

#[derive(clap::Args)]
pub struct Reject {
    /// A task whose result is rejected, or a request
    #[arg(value_parser = ids::parse::<ItemId>)]
    id: ItemId,
    /// What the agent must do differently; - reads it from stdin
    #[arg(required = true, allow_negative_numbers = true)]
    reason: Vec<String>,
}

impl Reject {
    pub fn run(self, output: &Output) -> Result<()> {
        settle(output, &operation(self.id, Verb::Reject, &self.reason)?)
    }
}
