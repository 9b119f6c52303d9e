//! Turns text into vectors with a local model, where the user has installed one. No other layer names the runtime.

mod installed;
mod model;
mod tokenizer;

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use crate::config::Home;
use crate::domain::{Code, Result, Vector};

pub use installed::Installed;
pub use model::Model;

/// Loads the installed model when it is first needed, and again if another has been installed. Its clones share the model.
#[derive(Clone, Default)]
pub struct Embedder(Arc<Mutex<Option<Arc<Model>>>>);

impl Embedder {
    /// None if no model is installed.
    pub fn model(&self, home: &Home) -> Result<Option<Arc<Model>>> {
        let installed = Installed::find(home)?;
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.take_if(|model| Some(model.id) != installed.as_ref().map(|it| it.id));
        if let (None, Some(installed)) = (&*loaded, installed) {
            *loaded = Some(Arc::new(installed.load(home)?));
        }
        Ok(loaded.clone())
    }

    /// The vectors of some texts, with the model that made them. None if no model is installed.
    pub fn embed_within(
        &self,
        home: &Home,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Option<(Vec<Vector>, Arc<Model>)>> {
        if Installed::find(home)?.is_none() {
            return Ok(None);
        }
        let (embedder, home) = (self.clone(), home.clone());
        let texts: Vec<String> = texts.iter().map(|&text| text.into()).collect();
        let embed = move || {
            let Some(model) = embedder.model(&home)? else {
                return Ok(None);
            };
            let vectors = texts.iter().map(|text| model.embed(text));
            Ok(Some((vectors.collect::<Result<_>>()?, model)))
        };
        let (sender, receiver) = mpsc::channel();
        // If the thread cannot start, the sender is dropped and the wait ends at once.
        _ = std::thread::Builder::new().spawn(move || _ = sender.send(embed()));
        let outcome = receiver.recv_timeout(timeout);
        outcome.unwrap_or_else(|_| {
            Code::Busy.refuse("The embedding model did not answer in time.", "Try again.")
        })
    }
}
