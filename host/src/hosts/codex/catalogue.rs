//! Codex's catalogue of models, and which of them is the newest of its kind.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Model {
    #[serde(rename = "model")]
    pub name: String,
    supported_reasoning_efforts: Vec<Effort>,
    /// The model that Codex advises in its place.
    upgrade: Option<String>,
    hidden: bool,
    is_default: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Effort {
    reasoning_effort: String,
}

impl Model {
    pub fn efforts(&self) -> impl Iterator<Item = &String> {
        self.supported_reasoning_efforts
            .iter()
            .map(|it| &it.reasoning_effort)
    }

    /// `gpt-6.2-sol` is version 6.2 of the family `sol`. None for a name of another form.
    fn family_and_version(&self) -> Option<(&str, Vec<u32>)> {
        let (version, family) = self.name.strip_prefix("gpt-")?.split_once('-')?;
        let version = version.split('.').map(|part| part.parse().ok());
        Some((family, version.collect::<Option<_>>()?))
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Catalogue(pub Vec<Model>);

impl Catalogue {
    pub fn find(&self, name: &str) -> Option<&Model> {
        self.0.iter().find(|model| model.name == name)
    }

    /// The model that Codex starts on unless the user chooses another.
    pub fn default_model(&self) -> Option<&Model> {
        self.0.iter().find(|model| model.is_default)
    }

    /// The newest model that takes the place of this one, which may be itself. None if Codex does not know it.
    ///
    /// The family comes ahead of Codex's own advice, which may name a model that is outdated too, or one of another size.
    pub fn newest(&self, name: &str) -> Option<&Model> {
        let model = self.newest_in_family(self.find(name)?);
        match model
            .upgrade
            .as_deref()
            .and_then(|advised| self.find(advised))
        {
            Some(advised) => Some(self.newest_in_family(advised)),
            None => Some(model),
        }
    }

    fn newest_in_family<'a>(&'a self, model: &'a Model) -> &'a Model {
        let Some((family, version)) = model.family_and_version() else {
            return model;
        };
        let visible = self.0.iter().filter(|other| !other.hidden);
        let newer = visible.filter(|other| {
            let other = other.family_and_version();
            other.is_some_and(|(its_family, its_version)| {
                its_family == family && its_version > version
            })
        });
        newer
            .max_by_key(|it| it.family_and_version())
            .unwrap_or(model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_model_is_of_the_same_family_where_there_is_one() {
        let catalogue: Catalogue = serde_json::from_value(serde_json::json!([
            { "model": "gpt-6.10-sol" },
            { "model": "gpt-6.9-sol" },
            { "model": "gpt-7-sol", "hidden": true },
            { "model": "gpt-6-sol" },
            { "model": "gpt-6.1-terra" },
            { "model": "gpt-5.6-terra", "upgrade": "gpt-6-sol" },
            { "model": "gpt-5.5", "upgrade": "gpt-6-sol" },
            { "model": "local" },
        ]))
        .unwrap();
        for (name, expected) in [
            ("gpt-6-sol", Some("gpt-6.10-sol")),
            ("gpt-7-sol", Some("gpt-7-sol")),
            ("gpt-5.6-terra", Some("gpt-6.1-terra")),
            ("gpt-5.5", Some("gpt-6.10-sol")),
            ("local", Some("local")),
            ("unknown", None),
        ] {
            let newest = catalogue.newest(name).map(|it| it.name.as_str());
            assert_eq!(newest, expected, "{name}");
        }
    }
}
