//! Splits text in any language into the words that search compares.
//!
//! The terms are stored, so a change to them needs a migration that indexes every memory again.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// English comes first, and wins a tie.
const LANGUAGES: [(&str, Algorithm); 13] = [
    ("en", Algorithm::English),
    ("de", Algorithm::German),
    ("es", Algorithm::Spanish),
    ("fr", Algorithm::French),
    ("pt", Algorithm::Portuguese),
    ("it", Algorithm::Italian),
    ("nl", Algorithm::Dutch),
    ("sv", Algorithm::Swedish),
    ("da", Algorithm::Danish),
    ("no", Algorithm::Norwegian),
    ("fi", Algorithm::Finnish),
    ("tr", Algorithm::Turkish),
    ("ru", Algorithm::Russian),
];
/// They occur in prompts about anything, so they say little about a memory.
const GENERIC: &str = "add also always bug call change check code could create fail file find fix function get give go good \
    help know let like line look make may might must need never new next ok okay one please project put remember repo run \
    see set should show something take tell test thanks thing think time try update use want way work would write yes";
const GENERIC_WEIGHT: f32 = 0.3;
/// Chinese function words, which also separate the words around them.
const HAN_STOPS: &str =
    "的了是在和吗嗎呢吧我你他她们們请請把个個么麼什怎这這那哪也都就很帮幫一些为為";
const HAN_STOP_WORDS: &str = "多久 多少 如何 应该 應該 可以 是否 需要 时候 時候";
/// Longest first.
const KOREAN_ENDINGS: &str = "해주세요 합니다 됩니다 입니다 하나요 인가요 해야 해줘 한다 하는 하기 하면 하지 에서 에는 으로 부터 까지 은 는 이 가 을 를 에 의 와 과 도 로 만 할 한 해";
const KOREAN_STOPS: &str =
    "어떻게 어떤 어디 언제 무엇 뭐야 우리 있나요 있습니다 주세요 하나요 합니다 알려줘";
const MAX_TERM_BYTES: usize = 64;

/// Any one of its terms matches it.
#[derive(Clone, Debug)]
pub struct Word {
    pub terms: Vec<String>,
    /// 1 for a whole, ordinary word.
    pub weight: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Spaced,
    Han,
    Hiragana,
    Katakana,
    Hangul,
    /// Thai, Lao, Burmese and Khmer.
    Unspaced,
}

fn script(c: char) -> Option<Script> {
    Some(match c {
        '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}' | '々' => Script::Han,
        '\u{3041}'..='\u{3096}' => Script::Hiragana,
        '\u{30a1}'..='\u{30fa}' | 'ー' => Script::Katakana,
        '\u{ac00}'..='\u{d7a3}' => Script::Hangul,
        '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => {
            Script::Unspaced
        }
        _ if c.is_alphanumeric() || is_combining_mark(c) => Script::Spaced,
        _ => return None,
    })
}

/// Lower case, without the accents of Latin, Greek and Cyrillic.
fn folded(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let plain = word
        .to_lowercase()
        .replace('й', "\0")
        .nfd()
        .filter(|c| !('\u{300}'..='\u{36f}').contains(c))
        .collect::<String>();
    plain
        .replace('\0', "й")
        .replace('ß', "ss")
        .replace('ł', "l")
        .replace('ø', "o")
        .replace('ı', "i")
        .replace('œ', "oe")
}

/// For each stop word, one bit per language that has it.
static STOP_WORDS: LazyLock<HashMap<String, u16>> = LazyLock::new(|| {
    let mut all = HashMap::with_capacity(2_500);
    for (index, (code, _)) in LANGUAGES.iter().enumerate() {
        stop_words::lookup(code)
            .unwrap_or_default()
            .iter()
            .for_each(|word| *all.entry(folded(word)).or_default() |= 1 << index);
    }
    all
});

fn english(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into()
}

fn runs(text: &str) -> Vec<(Script, String)> {
    let chars: Vec<_> = text.nfkc().collect();
    chars
        .chunk_by(|&a, &b| script(a) == script(b))
        .filter_map(|run| Some((script(run[0])?, run.iter().collect())))
        .collect()
}

/// Whether a text is in English, as far as its letters and stop words show.
pub fn is_english(text: &str) -> bool {
    let letters = text.chars().filter(|c| c.is_alphabetic());
    let (ascii, others): (Vec<_>, Vec<_>) = letters.partition(char::is_ascii);
    let runs = runs(text);
    let stops: Vec<_> = runs
        .iter()
        .filter_map(|(_, word)| STOP_WORDS.get(&folded(word)))
        .collect();
    let votes = |language: usize| {
        stops
            .iter()
            .filter(|&&bits| bits & (1 << language) != 0)
            .count()
    };
    // Many English words are stop words elsewhere, such as "die" and "come", so a single one decides nothing.
    let is_outvoted = (1..LANGUAGES.len()).any(|language| votes(language) > votes(0).max(1));
    ascii.len() > 4 * others.len() && !is_outvoted
}

/// A memory's words.
pub fn of_text(text: &str) -> Vec<Word> {
    split(text, false)
}

/// A query may be too short to show its language, and is then stemmed in all of them.
pub fn of_query(text: &str) -> Vec<Word> {
    split(text, true)
}

fn split(text: &str, is_query: bool) -> Vec<Word> {
    let runs = runs(text);
    let mut words = Vec::new();
    let stops: Vec<_> = runs
        .iter()
        .filter(|(_, run)| !is_acronym(run))
        .filter_map(|(_, run)| STOP_WORDS.get(&folded(run)))
        .collect();
    let votes = |index: usize| stops.iter().filter(|&&bits| bits >> index & 1 == 1).count();
    let language = (0..LANGUAGES.len())
        .rev()
        .max_by_key(|&index| votes(index))
        .unwrap_or(0);
    // One stop word of another language may as well be an English word, such as "bin".
    let stop_languages = if votes(language) > 1 {
        1 | 1 << language
    } else {
        1
    };
    let stemmers = if is_query && votes(0) == 0 && stop_languages == 1 {
        &LANGUAGES[1..]
    } else {
        &LANGUAGES[language..=language]
    };
    let is_all_kana = runs.iter().all(|(script, _)| *script == Script::Hiragana);
    for (script, run) in runs {
        match script {
            Script::Spaced => words.extend(spaced(
                &run,
                if is_acronym(&run) { 1 } else { stop_languages },
                stemmers,
            )),
            Script::Han => {
                let run = HAN_STOP_WORDS
                    .split(' ')
                    .fold(run, |run, stop| run.replace(stop, " "));
                for part in run.split(|c| c == ' ' || HAN_STOPS.contains(c)) {
                    words.extend(grams(part, 2, 2.0));
                    // So that a query of one character finds it.
                    if !is_query {
                        words.extend(grams(part, 1, f32::INFINITY));
                    }
                }
            }
            // Beside other scripts, it holds the particles and endings.
            Script::Hiragana if !is_all_kana => {}
            Script::Hiragana | Script::Katakana => {
                words.extend(grams(run.trim_end_matches('ー'), 3, 4.5))
            }
            Script::Hangul if KOREAN_STOPS.split(' ').any(|stop| stop == run) => {}
            Script::Hangul => {
                let stem = KOREAN_ENDINGS.split(' ').find_map(|ending| {
                    run.strip_suffix(ending)
                        .filter(|stem| stem.chars().count() != 1)
                });
                words.extend(grams(stem.unwrap_or(&run), 2, 3.0));
            }
            Script::Unspaced => words.extend(grams(&run, 3, 5.0)),
        }
    }
    let mut seen = HashSet::new();
    words.retain(|word| seen.insert(word.terms.clone()));
    words
}

fn is_acronym(run: &str) -> bool {
    run.len() > 1 && run.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// An identifier is also split into its parts, each of which the whole matches too.
fn spaced(run: &str, stop_languages: u16, stemmers: &[(&str, Algorithm)]) -> Vec<Word> {
    static GENERIC_STEMS: LazyLock<HashSet<String>> =
        LazyLock::new(|| GENERIC.split(' ').map(english).collect());
    let snake = if run.chars().skip(1).any(char::is_uppercase) {
        run.to_snake_case()
    } else {
        run.into()
    };
    let (whole, parts): (_, Vec<_>) = (folded(run), snake.split('_').map(folded).collect());
    let is_kept = |part: &&String| {
        (1..=MAX_TERM_BYTES).contains(&part.len())
            && STOP_WORDS
                .get(*part)
                .is_none_or(|bits| bits & stop_languages == 0)
    };
    let words = parts.iter().filter(is_kept).map(|part| {
        let mut terms = vec![english(part)];
        let is_generic = GENERIC_STEMS.contains(&terms[0]) || part.len() == 1;
        terms.extend(
            stemmers
                .iter()
                .map(|&(_, algorithm)| Stemmer::create(algorithm).stem(part).into()),
        );
        terms.extend((whole.len() <= MAX_TERM_BYTES).then(|| english(&whole)));
        terms.retain(|term| !term.is_empty());
        terms.sort();
        terms.dedup();
        Word {
            terms,
            weight: if is_generic { GENERIC_WEIGHT } else { 1.0 } / (parts.len() as f32).sqrt(),
        }
    });
    words.collect()
}

/// Overlapping pieces of a run whose words are not separated. Together they weigh as much as its likely words.
fn grams(run: &str, size: usize, chars_per_word: f32) -> Vec<Word> {
    let chars: Vec<_> = run.chars().collect();
    let pieces = chars.windows(size.min(chars.len()).max(1));
    let words = match chars.len() {
        _ if chars_per_word.is_infinite() => 0.0,
        1 => GENERIC_WEIGHT,
        length => (length as f32 / chars_per_word).max(1.0),
    };
    let weight = words / pieces.len() as f32;
    pieces
        .map(|piece| Word {
            terms: vec![piece.iter().collect()],
            weight,
        })
        .collect()
}
