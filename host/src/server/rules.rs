//! The settings and policies of each scope, kept between requests until one of their files changes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::client::compile::await_components;
use crate::config::{Home, Settings};
use crate::domain::{Result, Scope};
use crate::os::file_cache::{FileCache, Loaded};
use crate::policy::Policies;

pub struct Rules {
    pub settings: Arc<Settings>,
    pub policies: Policies,
    /// The scopes that have a file of their own.
    named_scopes: BTreeSet<String>,
}

impl Rules {
    fn load(home: &Home, scope: &Scope, time_to_compile: Duration) -> Result<Self> {
        let (mut settings, scope_files) = (
            Arc::new(Settings::for_scope(home, scope)?),
            Settings::scope_files(home)?,
        );

        await_components(home, &mut settings, time_to_compile)?;
        Ok(Self {
            policies: Policies::new(home, &settings.policies),
            settings,
            named_scopes: scope_files.into_keys().collect(),
        })
    }
}

impl Loaded for Rules {
    fn sources(&self) -> Vec<PathBuf> {
        self.settings.sources()
    }

    fn is_sound(&self) -> bool {
        !self.policies.has_fault()
    }
}

pub struct RuleCache {
    home: Home,
    /// By the scope whose own file they include. Those of every other scope are under [`Scope::NONE`].
    loaded: FileCache<String, Rules>,
}

impl RuleCache {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            loaded: FileCache::default(),
        }
    }

    /// The rules of the first of `scopes` to have a file of its own, or else those for any project.
    pub fn for_scopes<'a>(
        &self,
        scopes: impl IntoIterator<Item = &'a Scope>,
        time_to_compile: Duration,
    ) -> Result<Arc<Rules>> {
        let common = self.get(&Scope::NONE, time_to_compile)?;
        match scopes
            .into_iter()
            .find(|scope| common.named_scopes.contains(&scope.0))
        {
            Some(scope) => self.get(scope, time_to_compile),
            None => Ok(common),
        }
    }

    fn get(&self, scope: &Scope, time_to_compile: Duration) -> Result<Arc<Rules>> {
        self.loaded
            .get(&scope.0, || Rules::load(&self.home, scope, time_to_compile))
    }
}
