"""Rewrites host/assets/prices.json from litellm, and prints where genai-prices disagrees. `scripts/refresh-prices` runs this."""

import datetime
import importlib.metadata
import json
import re
from pathlib import Path
from typing import Any

from genai_prices import Usage, calc_price

Rates = dict[str, Any]

TARGET = Path(__file__).parent.parent / "host/assets/prices.json"
WANTED = re.compile(r"(gpt-([5-9]|daybreak)|claude-)(?!.*(chat|search|image|audio|\d{4}))")
FIELDS = {
    "input": "input_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
    "output": "output_cost_per_token",
}
TIERS = ["flex", "priority", "ultrafast"]
# Claude Code's own totals price each of these like the model beside it. That stands until litellm lists them.
PRICED_LIKE = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}


def rates(entry: Rates, suffix: str, factor: float) -> Rates:
    return {name: round(entry[key + suffix] * 1e6 * factor, 6) for name, key in FIELDS.items() if key + suffix in entry}


def price(entry: Rates, tier: str = "", factor: float = 1) -> Rates:
    found = rates(entry, tier, factor)
    for key in entry:
        if found and (step := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key)):
            # Where a tier lists no rates for a long context, they rise as the standard ones do.
            base, raised = rates(entry, "", 1), rates(entry, step[1], 1)
            scaled = {name: round(rate * raised[name] / base[name], 6) for name, rate in found.items() if name in raised}
            found = found | {"long_context": {"above": int(step[2]) * 1000} | (rates(entry, step[1] + tier, factor) or scaled)}
    return found


def of_litellm() -> dict[str, Rates]:
    source = importlib.metadata.distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    models = {}
    for name, entry in json.loads(source.read_text()).items():
        if WANTED.match(name) and entry.get("litellm_provider") in ("openai", "anthropic") and "output_cost_per_token" in entry:
            tiers = {tier: price(entry, f"_{tier}") for tier in TIERS}
            if fast := entry.get("provider_specific_entry", {}).get("fast"):
                tiers["priority"] = price(entry, factor=fast)
            models[name] = price(entry) | {tier: found for tier, found in tiers.items() if found}
    return {name: models[like] for name, like in PRICED_LIKE.items()} | models


def compare(name: str, own: Rates) -> None:
    for tokens in (10_000, 300_000):
        long = own.get("long_context")
        used = long if long and tokens > long["above"] else own
        expected = (tokens * used["input"] + 1_000 * used["output"]) / 1e6
        try:
            other = float(calc_price(Usage(input_tokens=tokens, output_tokens=1_000), name).total_price)
        except LookupError:
            return print(f"{name}: only litellm lists it")
        if abs(other - expected) > 1e-6:
            print(f"{name}, {tokens} tokens in and 1000 out: litellm ${expected:.4f}, genai-prices ${other:.4f}")


def main() -> None:
    models = dict(sorted(of_litellm().items()))
    for name, own in models.items():
        compare(name, own)
    source = f"litellm {importlib.metadata.version('litellm')} (MIT licence)"
    lines = ",\n".join(f"{json.dumps(name)}:{json.dumps(own, separators=(',', ':'))}" for name, own in models.items())
    today = datetime.datetime.now(datetime.UTC).date()
    TARGET.write_text(f'{{"date":"{today}","source":"{source}","models":{{\n{lines}\n}}}}\n')


main()
