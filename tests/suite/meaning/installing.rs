//! Getting, changing and removing the model.

use std::sync::{Arc, Mutex};

use super::*;
use crate::assert_has;

const NETWORK: &str = "onnx/model_quantized.onnx";

/// Serves the real model as Hugging Face does, with `alter` applied to each file. Returns the paths that were asked for.
fn mirror(world: &mut World, alter: fn(&mut Vec<u8>)) -> Arc<Mutex<Vec<String>>> {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    world.set("HF_ENDPOINT", format!("http://{}", server.server_addr()));
    world.set("HF_TOKEN", "made-up");
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let token = request
                .headers()
                .iter()
                .find(|it| it.field.equiv("authorization"));
            assert_eq!(token.map(|it| it.value.as_str()), Some("Bearer made-up"));
            log.lock().unwrap().push(request.url().to_owned());
            let (_, file) = request
                .url()
                .split_once("/resolve/751bff37182d3f1213fa05d7196b954e230abad9/")
                .unwrap();
            let mut bytes = std::fs::read(embedding_model().join(file)).unwrap();
            alter(&mut bytes);
            _ = request.respond(tiny_http::Response::from_data(bytes));
        }
    });
    asked
}

/// A copy of the model in the user's folder, which `alter` may change.
fn copy_of_model(world: &World, name: &str, alter: &str) -> String {
    let folder = world.user.join(name).display().to_string();
    world.sh(&format!(
        "cp -r '{}' '{folder}'; cd '{folder}'; {alter}",
        embedding_model().display()
    ));
    folder
}

#[test]
fn nothing_is_downloaded_until_it_is_asked_for_and_remove_undoes_it() {
    let mut world = World::new();
    let asked = mirror(&mut world, |_| ());
    remember(&world, FACT);
    assert_eq!(Thread::root(&world, "before").prompt(PARAPHRASE), "");
    assert!(search(&world, PARAPHRASE).is_empty() && asked.lock().unwrap().is_empty());
    assert_has!(
        world.hcx(&["memory", "model", "status"]).ok(),
        "model install"
    );

    assert_has!(
        world.hcx(&["memory", "model", "install"]).ok(),
        "all-MiniLM-L6-v2"
    );
    assert_eq!(asked.lock().unwrap().len(), 2);
    eventually("the memory is read with no further command", || {
        world.rows("memory_vectors") == 1
    });
    assert_eq!(search(&world, PARAPHRASE), [FACT]);
    assert_has!(world.hcx(&["doctor"]).stdout, "all-MiniLM-L6-v2 runs");

    assert_eq!(world.json(&["memory", "model", "remove"])["removed"], true);
    assert!(!world.home.join("models").exists() && search(&world, PARAPHRASE).is_empty());
    assert_eq!(
        (world.rows("memory_vectors"), search(&world, "UTC")),
        (0, vec![json!(FACT)])
    );
    assert_eq!(world.json(&["memory", "model", "remove"])["removed"], false);
}

#[test]
fn a_download_that_is_not_the_pinned_one_changes_nothing() {
    let alterations: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[9] ^= 1,
        |bytes| bytes.truncate(99),
        |bytes| bytes.push(0),
    ];
    for alter in alterations {
        let mut world = World::new();
        mirror(&mut world, alter);
        assert_has!(
            world.hcx(&["memory", "model", "install"]).failed(),
            "SHA-256",
            "Nothing was changed"
        );
        assert!(!world.home.join("models").exists());
    }
}

#[test]
fn a_folder_without_a_working_model_leaves_the_one_in_use() {
    let world = World::new();
    remember(&world, FACT);
    world.install_model();
    for (name, alter, expected) in [
        (
            "no-tokenizer",
            "rm tokenizer.json".into(),
            "has no tokenizer.json",
        ),
        ("no-network", "rm -r onnx".into(), "model.onnx"),
        (
            "cut",
            format!("truncate -s 1M {NETWORK}"),
            "Nothing was changed",
        ),
        (
            "pointer",
            format!("echo version https://git-lfs >{NETWORK}"),
            "Nothing was changed",
        ),
        (
            "bad-tokenizer",
            "echo {} >tokenizer.json".into(),
            "Nothing was changed",
        ),
        ("huge", format!("truncate -s 1G {NETWORK}"), "smaller model"),
    ] {
        let folder = copy_of_model(&world, name, &alter);
        assert_has!(
            world.hcx(&["memory", "model", "install", &folder]).failed(),
            expected
        );
    }
    assert_eq!(search(&world, PARAPHRASE), [FACT]);
    for command in ["install", "remove"] {
        let mut command = world.hcx_command(&["memory", "model", command]);
        assert_has!(
            Ran::of(command.env("HCX_AGENT", "a"), b"").failed(),
            "operator"
        );
    }
}

#[test]
fn another_model_replaces_every_vector() {
    let world = World::new();
    remember(&world, FACT);
    world.install_model();
    let other = copy_of_model(&world, "other", "echo >>tokenizer.json");
    let id = world.json(&["memory", "model", "install", &other])["id"].take();
    let tagged = format!("memory_vectors WHERE model = '{}'", id.as_str().unwrap());
    eventually("the vector is made again", || world.rows(&tagged) == 1);
    assert_eq!(
        (world.rows("memory_vectors"), search(&world, PARAPHRASE)),
        (1, vec![json!(FACT)])
    );
    assert_eq!(world.sh("ls ~/.local/share/hcx/models").lines().count(), 2);
}

#[test]
fn a_damaged_model_leaves_search_recall_and_briefs_to_words() {
    for damage in [
        "truncate -s 9M */model.onnx",
        "rm */tokenizer.json",
        "echo x >current.json",
    ] {
        let world = World::new();
        remember(&world, FACT);
        world.install_model();
        world.sh(&format!("cd ~/.local/share/hcx/models; {damage}"));

        let found = world.json(&["memory", "search", "stored timestamps"]);
        assert_has!(found, FACT, "Only words were compared", "model install");
        let task = json!({ "objective": "Convert the stored timestamps" });
        let root = Thread::director(&world, json!({}), &[("a", task)]);
        assert_has!(root.prompt("How are timestamps stored?"), FACT);
        assert_has!(root.spawn("t1").brief, FACT);
        assert_has!(
            world.hcx(&["doctor"]).stdout,
            "memory model",
            "model install"
        );
    }
}
