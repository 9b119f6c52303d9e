//! Real Codex, in a scratch home and a network namespace that has only loopback.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub use super::cluster::tools;
use super::model::Model;
use super::{Ran, World};

pub const LATEST: &str = "0.177.3";
const ISOLATED: &str = "HCX_TEST_ISOLATED";

/// Declares a test from a function that takes a `Rig`.
#[macro_export]
macro_rules! in_latest_codex {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn latest() {
                $crate::support::rig::isolated(|| super::$name($crate::support::rig::Rig::new($crate::support::rig::LATEST)));
            }
        }
    )+};
}

/// The same for each supported Codex. It is for a whole mission, and for where the oldest Codex behaves differently.
#[macro_export]
macro_rules! in_both_codexes {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn latest() {
                $crate::support::rig::isolated(|| super::$name($crate::support::rig::Rig::new($crate::support::rig::LATEST)));
            }

            #[test]
            fn baseline() {
                $crate::support::rig::isolated(|| super::$name($crate::support::rig::Rig::new("0.148.0")));
            }
        }
    )+};
}

pub fn is_isolated() -> bool {
    std::env::var_os(ISOLATED).is_some()
}

/// Runs the current test again in namespaces of its own, where `test` then runs. No process outlives them.
pub fn isolated(test: impl FnOnce()) {
    if is_isolated() {
        return test();
    }
    super::world::compiled_policies();
    let name = std::thread::current().name().unwrap().to_owned();
    let is_root = Path::new("/proc/self").metadata().unwrap().uid() == 0;
    let mut command = Command::new("timeout");
    command
        .args([
            "-s",
            "KILL",
            "300",
            "unshare",
            "--net",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ])
        .args((!is_root).then_some("--map-root-user"));
    // The shell stays as the first process, which collects the orphans.
    command
        .args([
            "sh",
            "-c",
            "PATH=$PATH:/usr/sbin:/sbin ip link set lo up && \"$@\"; exit $?",
            "sh",
        ])
        .arg(std::env::current_exe().unwrap());
    let output = command
        .args(["--exact", &name])
        .env(ISOLATED, "1")
        .output()
        .expect("`timeout` and `unshare` are needed");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && said.contains("1 passed"),
        "{}\n{said}",
        output.status
    );
}

/// The command line of every process. Inside `isolated`, those are the test's own.
pub fn processes() -> Vec<String> {
    let lines = Path::new("/proc")
        .read_dir()
        .unwrap()
        .flatten()
        .filter_map(|it| std::fs::read(it.path().join("cmdline")).ok());
    lines
        .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
        .collect()
}

fn only_entry(folder: PathBuf, wanted: impl Fn(&str) -> bool) -> PathBuf {
    let entries = folder
        .read_dir()
        .unwrap_or_else(|_| panic!("{} is missing: run scripts/test", folder.display()));
    entries
        .map(|entry| entry.unwrap().path())
        .find(|path| wanted(&path.file_name().unwrap().to_string_lossy()))
        .unwrap()
}

pub struct Rig {
    pub world: World,
    pub model: Model,
    pub codex: PathBuf,
}

impl Rig {
    /// A trusted project, with nothing of hcx's in it yet.
    pub fn new(version: &str) -> Self {
        assert!(is_isolated(), "Codex runs only inside `isolated`");
        let native = only_entry(
            tools().join(format!("codex-{version}/node_modules/@openai")),
            |name| name.starts_with("codex-"),
        );
        let folder = only_entry(native.join("vendor"), |_| true).join("bin");
        let mut rig = Self {
            world: World::new(),
            model: Model::serve(),
            codex: folder.join("codex"),
        };
        let path = format!("{}:{}", rig.world.env["PATH"], folder.display());
        rig.world.set("PATH", path);
        let (port, project) = (rig.model.port, rig.world.project.display());
        let config = format!(
            "model = 'gpt-5.6-sol'\nmodel_reasoning_effort = 'high'\nmodel_provider = 'scripted'\n\
             model_auto_compact_token_limit = 200000\ncheck_for_update_on_startup = false\nweb_search = 'disabled'\n\
             analytics.enabled = false\nfeedback.enabled = false\n\n\
             [features]\napps = false\nremote_plugin = false\nplugins = false\n\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = 'http://127.0.0.1:{port}/v1'\nwire_api = 'responses'\n\
             request_max_retries = 0\nstream_max_retries = 0\n\n[projects.'{project}']\ntrust_level = 'trusted'\n"
        );
        rig.world.write(rig.config(), config);
        rig
    }

    /// Whether this version runs a hook before each model request, and so can hold a thread.
    pub fn can_hold(&self) -> bool {
        self.codex.to_string_lossy().contains(LATEST)
    }

    pub fn config(&self) -> PathBuf {
        self.world.user.join(".codex/config.toml")
    }

    /// Sets the project up with these settings, and trusts the hooks.
    pub fn init(&self, settings: &str) -> (&World, &Model) {
        self.world.write(".codex/hcx.toml", settings);
        self.world.hcx(&["init", "--trust-hooks"]).ok();
        (&self.world, &self.model)
    }

    pub fn start(&self, arguments: &[&str]) -> Child {
        let mut command = self.world.command(&self.codex);
        command.args(["exec", "--json"]).args(arguments);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    #[track_caller]
    pub fn exec(&self, arguments: &[&str]) {
        Ran::finish(self.start(arguments)).ok();
    }
}
