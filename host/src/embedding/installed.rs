//! The model's files in hcx's home.
//!
//! Each model has a folder that is named by its id, and one small file names the model in use. So a process that loads a
//! model during an install never pairs the files of one with the id of another.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::model::Model;
use crate::config::Home;
use crate::domain::{Code, Digest, Error, Result};
use crate::os::files;

/// The thresholds of recall assume a model that scores unrelated texts below this. Some score every pair above 0.7.
const MAX_UNRELATED_COSINE: f32 = 0.25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Installed {
    pub name: String,
    /// The digest of both of its files.
    pub id: Digest,
}

fn pointer(home: &Home) -> PathBuf {
    home.models().join("current.json")
}

impl Installed {
    pub fn find(home: &Home) -> Result<Option<Self>> {
        let path = pointer(home);
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|cause| {
                Code::StorageError.error(
                    format!("{} is not valid: {cause}.", path.display()),
                    "Run `hcx memory model install` again.",
                )
            })
        };
        files::read_if_present(&path)?.map(parse).transpose()
    }

    pub fn load(&self, home: &Home) -> Result<Model> {
        self.load_from(&home.models().join(self.id.to_string()))
    }

    fn load_from(&self, folder: &Path) -> Result<Model> {
        Model::load(
            self.id,
            &folder.join("model.onnx"),
            &folder.join("tokenizer.json"),
        )
    }

    /// Puts these files in place of any earlier model, once they have shown that they work.
    pub fn install(home: &Home, name: &str, network: &[u8], tokenizer: &[u8]) -> Result<Self> {
        let installed = Self {
            name: name.into(),
            id: Digest::of([Digest::of(network).0, Digest::of(tokenizer).0].concat()),
        };
        let models = home.models();
        let failed = |cause| Error::storage(&models, cause);
        files::create_folder(&models)?;
        let draft = tempfile::tempdir_in(&models).map_err(failed)?;
        fs::write(draft.path().join("model.onnx"), network).map_err(failed)?;
        fs::write(draft.path().join("tokenizer.json"), tokenizer).map_err(failed)?;
        let trial = installed
            .load_from(draft.path())
            .and_then(|model| require_fit(&model));
        trial.map_err(|error| {
            let hint =
                "Use a BERT sentence model in ONNX, such as all-MiniLM-L6-v2. Nothing was changed.";
            Code::InvalidArgument.error(error.message, hint)
        })?;

        let folder = models.join(installed.id.to_string());
        // The same model may be there already, perhaps damaged.
        _ = fs::remove_dir_all(&folder);
        fs::rename(draft.path(), &folder).map_err(failed)?;
        files::store(&pointer(home), serde_json::to_vec(&installed)?)?;
        let entries = models.read_dir().map_err(failed)?.flatten();
        for other in entries
            .map(|it| it.path())
            .filter(|it| it.is_dir() && *it != folder)
        {
            fs::remove_dir_all(other).map_err(failed)?;
        }
        Ok(installed)
    }

    /// Returns whether there was anything to remove.
    pub fn remove(home: &Home) -> Result<bool> {
        let models = home.models();
        if !models.exists() {
            return Ok(false);
        }
        fs::remove_dir_all(&models).map_err(|cause| Error::storage(&models, cause))?;
        Ok(true)
    }
}

fn require_fit(model: &Model) -> Result<()> {
    let text = model.embed("The build fails when the cache is stale.")?;
    let same = text.cosine(&model.embed("An outdated cache breaks compilation.")?);
    let unrelated = text.cosine(&model.embed("Write a short poem about autumn leaves.")?);
    if unrelated < MAX_UNRELATED_COSINE && same > MAX_UNRELATED_COSINE {
        return Ok(());
    }
    Code::InvalidArgument.refuse(
        format!("The model scores a paraphrase {same:.2} and an unrelated text {unrelated:.2}, which would make recall unreliable."),
        "",
    )
}
