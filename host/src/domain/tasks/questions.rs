//! What a task's workers have asked, and what the person has answered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    /// Absent where the person has said what to do about a failed task, which asks nothing.
    pub question: Option<String>,
    pub answer: Option<String>,
}

/// Oldest first. Only the last can be unanswered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Questions(pub Vec<Question>);

impl Questions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The question that still needs an answer.
    pub fn open(&self) -> Option<&str> {
        let unanswered = self.0.last().filter(|last| last.answer.is_none());
        unanswered?.question.as_deref()
    }

    /// Whether the person has said what to do about the task's failure.
    pub fn has_instruction(&self) -> bool {
        self.0.last().is_some_and(|last| last.question.is_none())
    }

    /// A new question takes the place of an open one.
    pub fn ask(&mut self, question: String) {
        self.withdraw();
        self.0.push(Question {
            question: Some(question),
            answer: None,
        });
    }

    /// Drops the open question, once the work has gone on without the person.
    pub fn withdraw(&mut self) {
        self.0.pop_if(|last| last.answer.is_none());
    }

    /// Answers the last question, or corrects its answer.
    pub fn answer(&mut self, answer: String) {
        if let Some(last) = self.0.last_mut() {
            last.answer = Some(answer);
        }
    }

    /// Says what to do about the task's failure, or corrects what was said.
    pub fn instruct(&mut self, instruction: String) {
        self.0
            .pop_if(|last| last.question.is_none() || last.answer.is_none());
        self.0.push(Question {
            question: None,
            answer: Some(instruction),
        });
    }

    /// Takes over what the person said about a task that this one replaces.
    pub fn inherit(&mut self, replaced: &Self) {
        let answered = replaced.0.iter().filter(|it| it.answer.is_some());
        self.0.splice(0..0, answered.cloned());
    }
}
