//! Splits a text into a BERT model's tokens.
//!
//! The library's three steps are called one by one. Its own pipeline cannot be shared between threads, and panics on some
//! texts while it maps tokens back to their places, which hcx has no use for.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use rten_text::models::{Model, WordPiece};
use rten_text::normalizers::{self, BertOptions, Normalizer};
use rten_text::pre_tokenizers::{self, PreTokenizer};
use serde::Deserialize;

/// Sentence models are trained on texts of this length. The rest of a longer one is not read.
const MAX_TOKENS: usize = 128;

/// What hcx reads of a `tokenizer.json`.
#[derive(Deserialize)]
struct File {
    normalizer: Normalizing,
    model: Vocabulary,
}

#[derive(Deserialize)]
struct Normalizing {
    lowercase: bool,
    strip_accents: Option<bool>,
}

#[derive(Deserialize)]
struct Vocabulary {
    vocab: HashMap<String, u32>,
}

pub struct Tokenizer {
    normalizer: normalizers::Bert,
    pieces: WordPiece,
}

impl Tokenizer {
    pub fn load(path: &Path) -> Result<Self, Box<dyn Error>> {
        let File { normalizer, model } = serde_json::from_slice(&std::fs::read(path)?)?;
        Ok(Self {
            normalizer: normalizers::Bert::new(BertOptions {
                lowercase: normalizer.lowercase,
                strip_accents: normalizer.strip_accents.unwrap_or(normalizer.lowercase),
            }),
            pieces: WordPiece::from_vocab(model.vocab, Default::default()),
        })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<i32>, Box<dyn Error>> {
        let special = |token| {
            self.pieces
                .get_token_id(token)
                .ok_or(format!("its tokenizer has no {token}"))
        };
        let (text, _) = self.normalizer.normalize(text)?;
        let mut ids = vec![special("[CLS]")?];
        for word in pre_tokenizers::Bert::new().pre_tokenize(&text)? {
            ids.extend(self.pieces.encode(word)?);
        }
        ids.truncate(MAX_TOKENS - 1);
        ids.push(special("[SEP]")?);
        Ok(ids.into_iter().map(u32::cast_signed).collect())
    }
}
