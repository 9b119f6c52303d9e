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
        ("git $'\\x70ush'", "git ?\\x70ush"),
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
        ("rm *.log ~/x a{b,c}", "rm ?*.log ?~/x ?a{b,c}"),
        ("rm '*.log' \\*", "rm *.log *"),
        ("if a; then b; elif c; then d; else e; fi", "a; b; c; d; e"),
        ("for x in $(a); do b \"$x\"; done", "a; b ?$x"),
        ("while read x; do a; done < f", "<f; read x; a"),
        ("case $x in a) b;; *) c;; esac", "b; c"),
        ("f() { git push; }; f", "git push; f"),
        ("[ -f x ] && [[ $(a) == y ]] && b", "a; b"),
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
        ("time -p a", "time -p a; a"),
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
const SURROUNDINGS: [&str; 24] = [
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

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1_000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_nesting_hides_a_command(layers in prop::collection::vec(prop::sample::select(&SURROUNDINGS[..]), 1..5)) {
        let line = layers.iter().fold("git push".to_owned(), |inner, layer| match layer.contains("'@'") {
            true => layer.replace('@', &inner.replace('\'', r"'\''")),
            false => layer.replace('@', &inner),
        });
        prop_assert!(accounts_for_a_push(&line), "{line}");
    }

    #[test]
    fn no_input_panics_or_is_listed_without_end(
        pieces in prop::collection::vec(r#"[ \n\t;&|<>(){}\[\]$`'"\\#=*~!-]|<<-?'?E'?|\nE\n|\$\(|\$\{|sh -c |env |eval |cd |case |in |do |done|if |x|é|\PC|\x00"#, 0..60),
    ) {
        prop_assert!(parse(&pieces.concat()).len() < 2_100);
    }
}
