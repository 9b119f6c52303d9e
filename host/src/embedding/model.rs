//! Runs a sentence-embedding model of the BERT kind, from an ONNX file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rten::{ModelOptions, op_registry};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;

use super::tokenizer::Tokenizer;
use crate::domain::memory::words;
use crate::domain::{Code, Digest, Error, Result, Vector};
use crate::os::panics::catch_panic;

/// More than the model's tokens can cover, so that a long text is not tokenized in vain.
const MAX_BYTES: usize = 2_000;
/// This many vectors are kept, since a request that needs a query answered runs again from its start.
const MAX_RECENT: usize = 256;

pub struct Model {
    /// The tag of the vectors that it makes.
    pub id: Digest,
    network: rten::Model,
    tokenizer: Tokenizer,
    recent: Mutex<HashMap<Digest, Vector>>,
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Code::InvalidState.error(
        format!("The embedding model failed: {cause}."),
        "Run `hcx memory model install` again, or `hcx memory model remove`.",
    )
}

impl Model {
    pub(super) fn load(id: Digest, network: &Path, tokenizer: &Path) -> Result<Self> {
        // Only the operators that are named here are linked into hcx.
        let operators = op_registry!(
            Add,
            Cast,
            Concat,
            ConstantOfShape,
            DequantizeLinear,
            Div,
            DynamicQuantizeLinear,
            Equal,
            Erf,
            Expand,
            Gather,
            Gelu,
            Identity,
            LayerNormalization,
            MatMul,
            MatMulInteger,
            Mul,
            Pow,
            ReduceMean,
            Reshape,
            Shape,
            Slice,
            Softmax,
            Sqrt,
            Sub,
            Transpose,
            Unsqueeze,
            Where
        );
        catch_panic(|| {
            Ok(Self {
                id,
                tokenizer: Tokenizer::load(tokenizer).map_err(failure)?,
                network: ModelOptions::with_ops(operators)
                    .load_file(network)
                    .map_err(failure)?,

                recent: Mutex::default(),
            })
        })
    }

    /// A text that is not in English gets an empty vector, since the model would find any two such texts alike.
    pub fn embed(&self, text: &str) -> Result<Vector> {
        let text = &text[..text.floor_char_boundary(MAX_BYTES)];
        if !words::is_english(text) {
            return Ok(Vector::default());
        }
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let key = Digest::of(text);
        if let Some(vector) = recent().get(&key) {
            return Ok(vector.clone());
        }
        let vector = catch_panic(|| self.run(text))?;
        let mut recent = recent();
        if recent.len() == MAX_RECENT {
            recent.clear();
        }
        recent.insert(key, vector.clone());
        Ok(vector)
    }

    /// A text's vector is the mean of its tokens'. Texts are run one at a time, since a quantized model scales a whole
    /// batch together, and a vector would then depend on its neighbours.
    fn run(&self, text: &str) -> Result<Vector> {
        let ids = self.tokenizer.encode(text).map_err(failure)?;
        let shape = [1, ids.len()];
        let inputs = [
            ("input_ids", NdTensor::from_data(shape, ids)),
            ("attention_mask", NdTensor::full(shape, 1)),
            ("token_type_ids", NdTensor::full(shape, 0)),
        ];
        let inputs = inputs
            .into_iter()
            .filter_map(|(name, tensor)| Some((self.network.find_node(name)?, tensor.into())));
        let output = self
            .network
            .output_ids()
            .first()
            .ok_or_else(|| failure("it has no output"))?;
        let [tokens] = self
            .network
            .run_n(inputs.collect(), [*output], None)
            .map_err(failure)?;
        let tokens: NdTensor<f32, 3> = tokens.try_into().map_err(failure)?;

        let mut sum = vec![0.0; tokens.size(2)];
        for token in tokens.into_data().chunks(sum.len()) {
            sum.iter_mut()
                .zip(token)
                .for_each(|(sum, value)| *sum += value);
        }
        Ok(Vector::quantized(&sum))
    }
}
