//! What a response costs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::meter::{Response, Spending, Tier, Tokens};

/// A model's rates in USD per million tokens, which is also micro-dollars per token.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// US dollars for a million tokens, as are the rest.
    pub input: f64,
    /// By default `input`.
    pub cached_input: Option<f64>,
    /// By default `input`.
    pub cache_write: Option<f64>,
    /// For what is cached for an hour. By default `cache_write`.
    pub cache_write_1h: Option<f64>,
    /// Reasoning included.
    pub output: f64,
    /// The rates of a whole request that has more input than their `above`.
    pub long_context: Option<Box<Price>>,
    /// In `long_context`, a number of input tokens.
    pub above: Option<u64>,
    /// The rates of that service tier. Without its own, a tier costs as much as the nearest that has some.
    pub flex: Option<Box<Price>>,
    /// Likewise.
    pub priority: Option<Box<Price>>,
    /// Likewise.
    pub ultrafast: Option<Box<Price>>,
}

impl Price {
    fn micro_usd(&self, Response { tier, tokens, .. }: &Response) -> u64 {
        let of_tier = match tier {
            Tier::Standard => None,
            Tier::Flex => self.flex.as_deref(),
            Tier::Priority => self.priority.as_deref(),
            Tier::Ultrafast => self.ultrafast.as_deref().or(self.priority.as_deref()),
        };
        let rates = of_tier.unwrap_or(self);
        let context = tokens.input.saturating_add(tokens.cached_input);
        rates
            .long_context
            .as_deref()
            .filter(|long| Some(context) > long.above)
            .unwrap_or(rates)
            .cost_of(*tokens)
            .round() as u64
    }

    fn cost_of(&self, tokens: Tokens) -> f64 {
        let written = tokens.cache_write.min(tokens.input);
        let for_an_hour = tokens.cache_write_1h.min(written);
        let write_rate = self.cache_write.unwrap_or(self.input);
        (tokens.input - written) as f64 * self.input
            + (written - for_an_hour) as f64 * write_rate
            + for_an_hour as f64 * self.cache_write_1h.unwrap_or(write_rate)
            + tokens.cached_input as f64 * self.cached_input.unwrap_or(self.input)
            + tokens.output as f64 * self.output
    }

    pub fn is_valid(&self) -> bool {
        let rates = [
            Some(self.input),
            self.cached_input,
            self.cache_write,
            self.cache_write_1h,
            Some(self.output),
        ];
        let variants = [
            &self.long_context,
            &self.flex,
            &self.priority,
            &self.ultrafast,
        ];
        rates.iter().flatten().all(|usd| (0.0..=1e6).contains(usd))
            && self
                .long_context
                .as_ref()
                .is_none_or(|long| long.above.is_some())
            && variants.into_iter().flatten().all(|it| it.is_valid())
    }
}

/// The prices that come with hcx. A hook needs only one of them, so each is parsed when it is asked for.
#[derive(Default, Deserialize)]
pub struct PriceList<'a> {
    pub date: &'a str,
    pub source: &'a str,
    #[serde(borrow)]
    models: BTreeMap<&'a str, Listed<'a>>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Listed<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
    #[serde(skip)]
    parsed: std::sync::OnceLock<Price>,
}

pub static PRICE_LIST: LazyLock<PriceList> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../assets/prices.json")).unwrap_or_default()
});

impl PriceList<'_> {
    fn get(&self, model: &str) -> Option<&Price> {
        self.models.get(model).map(|listed| {
            listed
                .parsed
                .get_or_init(|| serde_json::from_str(listed.text.get()).unwrap_or_default())
        })
    }

    /// The dearest of those that share a word such as `sol` or `opus` with this name, or else of all.
    fn dearest_like(&self, model: &str) -> Option<&Price> {
        let words = Vec::from_iter(model.split('-').filter(|word| {
            word.starts_with(char::is_alphabetic)
                && !["gpt", "claude", "latest", "preview"].contains(word)
        }));
        let is_kin = |name: &str| name.split('-').any(|word| words.contains(&word));
        let priced = self
            .models
            .keys()
            .filter_map(|name| Some((is_kin(name), self.get(name)?)));
        priced
            .max_by_key(|(is_kin, price)| (*is_kin, ((price.input + price.output) * 1e6) as u64))
            .map(|(_, price)| price)
    }
}

/// The name without a provider in front, and without a context size or a date behind.
fn plain_name(model: &str) -> String {
    let name = model
        .rsplit('/')
        .next()
        .and_then(|name| name.split('[').next())
        .unwrap_or(model)
        .to_lowercase();
    let is_year_or_date = |word: &&str| {
        [4, 8].contains(&word.len())
            && word.starts_with("20")
            && word.bytes().all(|it| it.is_ascii_digit())
    };
    Vec::from_iter(name.split('-').take_while(|word| !is_year_or_date(word))).join("-")
}

/// The prices that settings give, over those that come with hcx.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    pub fn of(&self, model: &str) -> Option<&Price> {
        let plain = plain_name(model);
        self.0
            .get(model)
            .or(self.0.get(&plain))
            .or_else(|| PRICE_LIST.get(&plain))
    }

    /// Nothing is free: a model with no price is charged as the dearest of its kind, and its tokens are marked as estimated.
    pub fn spending(&self, model: &str, response: &Response) -> Spending {
        let known = self.of(model);
        let estimated_tokens = if known.is_some() {
            0
        } else {
            response.tokens.counted()
        };
        let price = known.or_else(|| PRICE_LIST.dearest_like(&plain_name(model)));
        Spending {
            tokens: response.tokens,
            tool_calls: 0,
            cost_micro_usd: price.map(|it| it.micro_usd(response)),
            estimated_tokens,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_price_that_comes_with_hcx_is_valid() {
        assert!(PRICE_LIST.models.len() > 30);
        assert!(PRICE_LIST.models.keys().all(|model| {
            PRICE_LIST
                .get(model)
                .is_some_and(|it| it.is_valid() && it.output > 0.0)
        }));
    }

    #[test]
    fn a_response_pays_by_its_model_its_tier_and_its_length() {
        let tokens = |input, cached_input, cache_write, cache_write_1h| Tokens {
            input,
            cached_input,
            cache_write,
            cache_write_1h,
            output: 1_000,
        };
        let short = tokens(1_000, 0, 0, 0);
        for (model, tier, tokens, micro_usd, is_estimate) in [
            (
                "gpt-5.6-sol",
                Tier::Standard,
                tokens(272_000, 0, 0, 0),
                1_390_000,
                false,
            ),
            (
                "gpt-5.6-sol",
                Tier::Standard,
                tokens(300_000, 0, 0, 0),
                3_045_000,
                false,
            ),
            (
                "gpt-5.6-sol",
                Tier::Standard,
                tokens(1_000, 299_000, 0, 0),
                354_000,
                false,
            ),
            (
                "gpt-5.6-sol",
                Tier::Priority,
                tokens(300_000, 0, 0, 0),
                6_090_000,
                false,
            ),
            ("gpt-5.6-sol", Tier::Flex, short, 17_500, false),
            (
                "openai/GPT-5.5-2026-04-23",
                Tier::Standard,
                short,
                35_000,
                false,
            ),
            (
                "claude-haiku-4-5-20251001[1m]",
                Tier::Standard,
                tokens(3_000, 0, 2_000, 1_000),
                9_250,
                false,
            ),
            ("gpt-9-terra", Tier::Standard, short, 14_000, true),
            ("mystery", Tier::Standard, short, 210_000, true),
        ] {
            let spent = Prices::default().spending(
                model,
                &Response {
                    tier,
                    tokens,
                    ..Response::default()
                },
            );
            assert_eq!(
                (spent.cost_micro_usd, spent.estimated_tokens > 0),
                (Some(micro_usd), is_estimate),
                "{model} {tier:?} {tokens:?}"
            );
        }
    }
}
