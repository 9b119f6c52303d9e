//! The settings and policies of each scope, kept between requests until one of their files changes.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::client::compiling::await_components;
use crate::config::{Home, PolicySource, Settings};
use crate::domain::{Result, Scope, Timestamp};
use crate::os::{clock, files};
use crate::policy::Policies;

/// A file that changed less than this long ago could change again and keep its timestamp, so it is not relied on yet.
const CLOCK_GRAIN_MS: i64 = 50;

pub struct Rules {
    pub settings: Arc<Settings>,
    pub policies: Policies,
    /// The scopes that have a file of their own.
    named_scopes: BTreeSet<String>,
    /// Each file that these were loaded from, with its version. None if they must not be used again.
    sources: Option<Vec<(PathBuf, Option<files::Version>)>>,
}

impl Rules {
    fn load(home: &Home, scope: &Scope, time_to_compile: Duration) -> Result<Self> {
        // Which files matter is known only once they have been read, and their versions must be from before that.
        let paths = sources_of(&Settings::for_scope(home, scope)?);
        let settled = Timestamp(clock::now().0 - CLOCK_GRAIN_MS);
        let sources = Vec::from_iter(
            paths
                .iter()
                .map(|path| (path.clone(), files::version(path))),
        );
        let mut settings = Settings::for_scope(home, scope)?;
        let is_settled = sources
            .iter()
            .flat_map(|(_, version)| version)
            .all(|version| version.changed_at < settled);
        let is_reusable = is_settled && sources_of(&settings) == paths;

        await_components(home, &mut settings.policies, time_to_compile)?;
        Ok(Self {
            policies: Policies::new(home, &settings.policies),
            settings: settings.into(),
            named_scopes: Settings::scope_files(home)?.into_keys().collect(),
            sources: is_reusable.then_some(sources),
        })
    }

    fn is_current(&self) -> bool {
        let are_unchanged = |sources: &Vec<(PathBuf, _)>| {
            sources
                .iter()
                .all(|(path, version)| files::version(path) == *version)
        };
        self.sources.as_ref().is_some_and(are_unchanged) && !self.policies.has_fault()
    }
}

fn sources_of(settings: &Settings) -> Vec<PathBuf> {
    let components = settings
        .policies
        .iter()
        .filter_map(|spec| match &spec.source {
            PolicySource::File { path, .. } => Some(path),
            _ => None,
        });
    settings.files.iter().chain(components).cloned().collect()
}

pub struct RuleCache {
    home: Home,
    /// By the scope whose own file they include. Those of every other scope are under [`Scope::NONE`].
    loaded: Mutex<HashMap<String, Arc<Rules>>>,
}

impl RuleCache {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            loaded: Mutex::default(),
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
        let kept = self.loaded().get(&scope.0).cloned();
        if let Some(rules) = kept.filter(|rules| rules.is_current()) {
            return Ok(rules);
        }
        let rules = Arc::new(Rules::load(&self.home, scope, time_to_compile)?);
        self.loaded().insert(scope.0.clone(), rules.clone());
        Ok(rules)
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<String, Arc<Rules>>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
