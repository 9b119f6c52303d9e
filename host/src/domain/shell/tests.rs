use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Command, Word, parse};

/// `?` marks an unknown word, and brackets one that holds a space.
fn shown(line: &str) -> String {
    let word = |it: &Word| {
        let mark = if it.is_known { "" } else { "?" };
        if it.text.contains(' ') {
            format!("{mark}[{}]", it.text)
        } else {
            format!("{mark}{}", it.text)
        }
    };
    let command = |it: &Command| {
        let redirections = it
            .redirections
            .iter()
            .map(|(operator, target)| format!("{operator}{}", word(target)));
        it.words
            .iter()
            .map(word)
            .chain(redirections)
            .collect::<Vec<_>>()
            .join(" ")
    };
    parse(line)
        .iter()
        .map(command)
        .collect::<Vec<_>>()
        .join("; ")
}

#[test]
fn each_shape_gives_its_commands() {
    let table = [
        ("git push", "git push"),
        ("  git   push  origin ", "git push origin"),
        ("cd x && git push", "cd x; git push"),
        ("a || b; c & d", "a; b; c; d"),
        ("a\nb\n\nc", "a; b; c"),
        ("a | b |& c", "a; b; c"),
        ("a &&\n  b", "a; b"),
        ("! git push", "git push"),
        ("(cd x; git push)", "cd x; git push"),
        ("{ a; b; }", "a; b"),
        ("a # git push", "a"),
        ("echo a#b; c", "echo a#b; c"),
        ("echo git push", "echo git push"),
        ("echo \"git push\"", "echo [git push]"),
        ("echo 'a; git push'", "echo [a; git push]"),
        ("git commit -m 'a $(b) `c`'", "git commit -m [a $(b) `c`]"),
        ("\"git\" 'push'", "git push"),
        ("g\\it pu\"\"sh", "git push"),
        ("\\git push", "git push"),
        ("a\n\\git push", "a; git push"),
        ("git \\\n  push", "git push"),
        ("gi\\\nt push", "git push"),
        ("git $'push'", "git push"),
        ("git $'\\x70ush'", "git push"),
        ("echo \"a\\\"b\\$c\"", "echo a\"b$c"),
        ("cat a\\ b", "cat [a b]"),
        ("/usr/bin/git push", "/usr/bin/git push"),
        ("A=1 B=2 git push", "git push"),
        ("A=$(git push)", "git push"),
        ("export A=$(b) C", "export ?A=$(b) C; b"),
        ("echo $(git push)", "echo ?[$(git push)]; git push"),
        ("echo \"a $(git push)\"", "echo ?[a $(git push)]; git push"),
        ("echo `git push`", "echo ?[`git push`]; git push"),
        ("diff <(a) <(b)", "diff ?<(a) ?<(b); a; b"),
        ("echo ${x:-$(a)}", "echo ?${x:-$(a)}; a"),
        ("echo $(a $(b))", "echo ?[$(a $(b))]; a ?$(b); b"),
        ("git $x", "git ?$x"),
        ("$GIT push", "?$GIT push"),
        (
            "rm *.log ~/x a{b,c}",
            "rm ?*.log ?~/x ?a{b,c}; rm ?*.log ?~/x ab ac",
        ),
        ("rm '*.log' \\*", "rm *.log *"),
        ("if a; then b; elif c; then d; else e; fi", "a; b; c; d; e"),
        ("for x in $(a); do b \"$x\"; done", "a; b ?$x; b ?$(a)"),
        ("while read x; do a; done < f", "<f; read x; a"),
        ("case $x in a) b;; *) c;; esac", "b; c"),
        ("f() { git push; }; f", "git push; f"),
        ("[ -f x ] && [[ $(a) == y ]] && b", "[ -f x ]; a; b"),
        ("v=push; git $v", "git ?$v; git push"),
        (
            "f() { git \"$@\"; }; f push x",
            "git ?$@; f push x; git ?$@; git push x",
        ),
        ("echo 'git push' | sh", "echo [git push]; sh; git push"),
        ("sudo -Eu me git push", "sudo -Eu me git push; git push"),
        ("flock l -c 'git push'", "flock l -c [git push]; git push"),
        ("x=$(case a in a) b;; esac)", "b"),
        ("a > f 2>&1", "a >f 2>&1"),
        ("a >> \"f g\" < h", "a >>[f g] <h"),
        ("git >out push", "git push >out"),
        (">f a", "a >f"),
        ("> f", ">f"),
        ("a && b &> f", "a; b &>f"),
        ("a | tee f > /dev/null", "a; tee f >/dev/null"),
        ("{ a; } > $f", ">?$f; a"),
        ("cat > f <<'EOF'\ngit push $(a)\nEOF\nb", "cat >f; b"),
        ("cat <<EOF >f\n$(git push)\nEOF", "cat >f; git push"),
        ("cat <<EOF && b\nx\nEOF", "cat; b"),
        (
            "git commit -m \"$(cat <<'EOF'\nDo not git push\nEOF\n)\"",
            "git commit -m ?[$(cat <<'EOF'\nDo not git push\nEOF\n)]; cat",
        ),
        (
            "bash -lc 'cd x && git push'",
            "bash -lc [cd x && git push]; cd x; git push",
        ),
        (
            "/bin/sh -e -o pipefail -c a b",
            "/bin/sh -e -o pipefail -c a b; a",
        ),
        (
            "bash -c \"sh -c 'git push'\"",
            "bash -c [sh -c 'git push']; sh -c [git push]; git push",
        ),
        ("bash -c \"$x\"", "bash -c ?$x; ?$x"),
        ("bash deploy.sh", "bash deploy.sh"),
        ("bash <<'EOF'\ngit push\nEOF", "bash; git push"),
        ("sh <<< \"git push\"", "sh; git push"),
        ("curl x | sh", "curl x; sh; ?-"),
        ("eval git push", "eval git push; git push"),
        ("trap 'rm f' EXIT", "trap [rm f] EXIT; rm f"),
        ("su me -c 'a b'", "su me -c [a b]; a b"),
        ("env -u X A=1 git push", "env -u X A=1 git push; git push"),
        ("env -S 'a b'", "env -S [a b]; a b"),
        ("env", "env"),
        (
            "sudo -u me -- env A=1 a",
            "sudo -u me -- env A=1 a; env A=1 a; a",
        ),
        ("timeout -k 1 5s a b", "timeout -k 1 5s a b; a b"),
        ("nice -n 5 nohup a", "nice -n 5 nohup a; nohup a; a"),
        ("time -p a", "a"),
        ("command git push", "command git push; git push"),
        ("command -v git", "command -v git"),
        ("exec a", "exec a; a"),
        (
            "ls | xargs -n 1 -I {} rm {}",
            "ls; xargs -n 1 -I {} rm {}; rm {}",
        ),
        (
            "find . -exec rm {} \\; -exec a {} +",
            "find . -exec rm {} ; -exec a {} +; rm {}; a {}",
        ),
        ("watch -n 1 a b", "watch -n 1 a b; a b"),
        ("echo 第二行", "echo 第二行"),
        ("", ""),
    ];
    let wrong: Vec<_> = table
        .iter()
        .map(|&(line, expected)| (line, expected, shown(line)))
        .filter(|(_, expected, got)| expected != got)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_cd_lasts_as_long_as_its_shell() {
    for (line, folder) in [
        ("x", Some("")),
        ("cd a && x", Some("a")),
        ("cd a; cd 'b c'\nx", Some("a/b c")),
        ("cd a; cd /b; x", Some("/b")),
        ("cd a && cat <<EOF | x\nEOF", Some("a")),
        ("(cd a; y); x", Some("")),
        ("(cd a; x)", Some("a")),
        ("cd a | y; x", Some("")),
        ("y $(cd a); cd b & x", Some("")),
        ("bash -c 'cd a'; x", Some("")),
        ("cd a; bash -c 'cd b; x'", Some("a/b")),
        ("cd $a; x", None),
        ("cd; x", None),
        ("cd a; cd -; x", None),
    ] {
        let commands = parse(line);
        let x = commands.iter().find(|it| it.words[0].text == "x").unwrap();
        assert_eq!(x.folder.as_deref(), folder.map(AsRef::as_ref), "{line}");
    }
}

/// Whether `git push` is listed, or else something unknown that could be it.
fn accounts_for_a_push(line: &str) -> bool {
    parse(line).iter().any(|command| match &command.words[..] {
        [program, ..] if !program.is_known => true,
        [program, argument, ..] => program.text == "git" && argument.text == "push",
        _ => false,
    })
}

#[test]
fn what_cannot_be_read_is_unknown() {
    for line in [
        "cat <<EOF; git push\nx\nEOF".into(),
        "cat <<EOF\n`git push`\nEOF".into(),
        "cat <<EOF\n  $(git push)\nEOF".into(),
        "echo `a` `git push`".into(),
        "echo `a \\`git push\\``".into(),
        "echo 'unclosed; git push".into(),
        format!("{}git push{}", "(".repeat(100_000), ")".repeat(100_000)),
        format!("{}git push{}", "$(".repeat(20_000), ")".repeat(20_000)),
        "true && ".repeat(100_000) + "git push",
        "env ".repeat(50_000) + "git push",
        "eval ".repeat(50_000) + "git push",
        " ".repeat(3 << 20) + "git push",
    ] {
        assert!(accounts_for_a_push(&line), "{line:.80}");
    }
}

/// Each of these runs the command that takes the place of its `@`. With `'@'`, that is quoted as one word.
const SURROUNDINGS: [&str; 60] = [
    "[ 2 -lt 3 ]\n@\n[ 1 ]",
    "other log | other -3 | other\n@",
    "{ @\n} 2>&1 >/dev/null",
    "true & @\nwait",
    "! { @\n}",
    "((1 + (2))) && @",
    "( (true); @\n)",
    "((true); @\n)",
    "echo $((1 + $( @\n) 0))",
    "[[ a < b && ( -n a || $x =~ ^(a|b)$ ) ]] && @",
    "while true; do @\nbreak; done",
    "for ((i = 0; i < 1; i++)) do @\ndone",
    "if false; then :; elif true\nthen @\nelse :; fi",
    "case x in (a|b) ;; *\\)|x) @\n;& c) esac",
    "function g { @\n}\ng",
    "a=(1 \"$( @\n)\" 3)",
    "other > >( @\n); wait $!",
    "cat <<E1 <<-'E2' 2>&1 | other\ngit no\nE1\n\tit's\n\tE2\n@",
    "cat <<END\n' \\$(git no) $( @\n)\nEND\n:",
    "echo \"$(cat <<'END'\nit's (a \"\nEND\n)\"; @",
    "echo a#b \\# \"#\" $# ${#x}; @",
    "echo $'it\\'s' \"a\\\"b\" 'c\\'; @",
    "echo \"${u:-\"$( @\n)\"}\"",
    "echo '@' | sh",
    "c='@'; eval \"$c\"",
    "v=push; git $v; @",
    "h() { \"$@\"; }; h git stash; @",
    "for w in a b; do other $w x; done; @",
    "echo '@' | xargs -0 true; @",
    "nice -n 1 timeout -k1 5 bash -c '@'",
    "flock -s lock -c '@'",
    "trap '@' EXIT; :",
    "2>/dev/null o\\\nther 'a b' {c,d}; @",
    "echo `other \\`other x\\`` `other y`; @",
    "time -p @",
    "if { true; } then @\nfi",
    "true && @",
    "false || @",
    "true; @",
    "@\n\\true",
    "true\n@",
    "true | @",
    "( @\n)",
    "{ @\n}",
    "if true; then @\nfi",
    "for x in 1; do @\ndone",
    "case a in a) @\n;; esac",
    "f() { @\n}; f",
    "echo $( @\n)",
    "echo \"a $( @\n)\"",
    "x=$( @\n)",
    "cat <( @\n)",
    "echo ${u:-$( @\n)}",
    "bash -c '@'",
    "eval '@'",
    "env A=1 sh -ec '@'",
    "bash <<< '@'",
    "cat <<'END' >/dev/null\n$(\nEND\n@",
    "# it's\n@",
    "time { @\n}",
];

/// What bash runs of a line, with `git` and `other` standing in for real programs.
fn run_by_bash(line: &str, folder: &std::path::Path) -> Vec<String> {
    let log = folder.join("log");
    std::fs::write(&log, "").unwrap();
    let path = format!("{}:/usr/bin:/bin", folder.display());
    std::process::Command::new("bash")
        .args(["-c", line])
        .env_clear()
        .envs([("PATH", path.as_str()), ("SHELL", "/bin/bash")])
        .env("LOG", &log)
        .current_dir(folder)
        .output()
        .unwrap();
    std::fs::read_to_string(log)
        .unwrap()
        .lines()
        .map(String::from)
        .collect()
}

fn nested(layers: &[&str]) -> String {
    layers
        .iter()
        .enumerate()
        .fold("git push".to_owned(), |inner, (depth, layer)| {
            let layer = layer
                .replace("END", &format!("END{depth}"))
                .replace("\"$@\"", "\"$ALL\"");
            let (quoted, bare) = (inner.replace('\'', r"'\''"), inner);
            layer
                .split("'@'")
                .map(|part| part.replace('@', &bare))
                .collect::<Vec<_>>()
                .join(&format!("'{quoted}'"))
                .replace("$ALL", "$@")
        })
}

#[test]
fn every_command_that_bash_runs_is_listed() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("stand-in"),
        "#!/bin/sh\necho \"${0##*/}\" \"$@\" >> \"$LOG\"",
    )
    .unwrap();
    // A file that this process had open for writing might still be open in another test's child.
    assert!(
        std::process::Command::new("sh")
            .args(["-c", "install stand-in git && install stand-in other"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 600,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let pushes = std::cell::Cell::new(0);
    proptest::test_runner::TestRunner::new(config)
        .run(
            &prop::collection::vec(prop::sample::select(&SURROUNDINGS[..]), 1..5),
            |layers| {
                let line = nested(&layers);
                let listed = parse(&line);
                let text = |command: &Command| {
                    Vec::from_iter(command.words.iter().map(|word| word.text.as_str())).join(" ")
                };
                let ran = run_by_bash(&line, folder.path());
                pushes.set(pushes.get() + u32::from(ran.iter().any(|it| it == "git push")));
                for command in &ran {
                    prop_assert!(
                        listed.iter().any(|it| text(it) == *command
                            || !it.words.iter().all(|word| word.is_known)
                                && command.starts_with("other")
                                && text(it).starts_with("other")),
                        "{command:?} ran in:\n{line}\nListed: {}",
                        shown(&line)
                    );
                }
                prop_assert!(!listed.iter().any(|it| text(it) == "git no"), "{line}");
                Ok(())
            },
        )
        .unwrap();
    assert!(
        pushes.get() > 550,
        "only {} lines got as far as the push",
        pushes.get()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1_000, failure_persistence: None, ..ProptestConfig::default() })]



    #[test]
    fn no_input_panics_or_is_listed_without_end(
        pieces in prop::collection::vec(r#"[ \n\t;&|<>(){}\[\]$`'"\\#=*~!-]|<<-?'?E'?|\nE\n|\$\(|\$\{|sh -c |env |eval |cd |case |in |do |done|if |x|é|\PC|\x00"#, 0..60),
    ) {
        prop_assert!(parse(&pieces.concat()).len() < 2_100);
    }
}
