//! Every setting: its name, type, default and meaning.

use serde_json::{Value as Json, json};

use self::Type::{Amount, Count, Judge, List, Positive, Prices, Share, Switch, Text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Switch,
    Count,
    Positive,
    /// A number that isn't negative.
    Amount,
    /// A table of models. In a variable, JSON.
    Prices,
    /// A count or a percentage.
    Share,
    Text,
    /// In a variable, separated by commas.
    List,
    /// Read by the judge's own settings.
    Judge,
}

#[derive(Debug, PartialEq)]
pub struct Key {
    pub name: &'static str,
    pub kind: Type,
    /// As it would be written in a variable; empty for none.
    pub default: &'static str,
    pub help: &'static str,
}

const fn key(name: &'static str, kind: Type, default: &'static str, help: &'static str) -> Key {
    Key { name, kind, default, help }
}

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("profile", Text, "", "Lays `.env.NAME` and `[profile.NAME]` over the other files, as `--profile` does."),
    key("run_destructive", Switch, "off", "Runs the cases marked `destructive`."),
    key("agent_judge", Switch, "off", "A model judges the cases that opt in. While off, the offline rules do."),
    key("markers", Text, "", "Narrows every run, as `-m` does: `smoke and not known_bug`."),
    key("custom_markers", List, "", "Further markers that cases may carry."),
    key("jobs", Positive, "", "How many cases run at once. Unset: one for each core."),
    key("max_skipped", Share, "", "A count or a percentage. More skipped cases than that fail the run."),
    key("trials", Positive, "", "Runs every selected case this often, as `--trials` does. Unset: as each case says."),
    key("run_id", Text, "", "Processes with the same id write one run. Unset: each has its own."),
    key("secrets", List, "", "Variables whose values are masked, whatever their name and length."),
    key("not_secrets", List, "", "Names that look secret but aren't, such as `next_token`. Their values aren't masked."),
    key("update_snapshots", Switch, "off", "Accepts new and changed snapshots, as `--update-snapshots` does."),
    key("keep_tmp", Switch, "off", "Keeps each case's `tmp` folder, as `--keep-tmp` does."),
    key("record", Switch, "off", "Asks the models, and writes each passing case's cassette and each verdict of a model, as `--record` does."),
    key("live", Switch, "off", "Asks the models even where there is a cassette, as `--live` does."),
    key("report", Switch, "off", "Asks a model for the health analyst's assessment, and adds it to the report."),
    key("keep_runs", Positive, "", "How many runs to keep in results/. Unset: all."),
    key("database_url", Text, "", "PostgreSQL, for a history that machines share."),
    key("webhook", Text, "", "A URL that gets a POST when a run fails, or a finding first needs a person."),
    key("prices", Prices, "", "The `input` and `output` price of a million tokens, by model. In a variable, a JSON object."),
    key("budget.tokens", Count, "", "The most tokens that a run may use, the judge's included. Cases past it are errors."),
    key("budget.cost", Amount, "", "The most that a run may cost, by `prices`. Cases past it are errors."),
    key("embeddings.base_url", Text, "", "An OpenAI-compatible server for `similar`, with its /v1. Unset: only recordings serve."),
    key("embeddings.model", Text, "", "The embedding model's name."),
    key("embeddings.api_key", Text, "", "Sent to that server as a bearer token."),
    key("embeddings.cache", Switch, "on", "Reuses the embedding of an identical text. `--no-cache` turns it off."),
    key("tls.ca_file", Text, "", "A PEM file of further certificates to trust."),
    key("tls.cert_file", Text, "", "A PEM file with the client certificate, for servers that ask for one."),
    key("tls.key_file", Text, "", "A PEM file with that certificate's key, unless `tls.cert_file` holds it too."),
    key("tls.insecure", Switch, "off", "Accepts any certificate. For test systems only."),
    key("limits.file_mib", Positive, "32", "The largest case file, data file or upload, in MiB."),
    key("limits.depth", Positive, "64", "How deep a case file may nest."),
    key("limits.alias_values", Positive, "250000", "How many values YAML aliases may add, beyond one for each byte of the file."),
    key("limits.output_mib", Positive, "16", "Output kept for checks, for each stream or body, in MiB."),
    key("limits.recorded_kib", Positive, "64", "Output kept in results, for each stream or body, in KiB."),
    key("mine.timeout", Positive, "10", "Seconds that a mined server gets for one request."),
    key("mine.contract_hours", Positive, "168", "How long a cached contract stays fresh."),
    key("mine.intel_hours", Positive, "720", "How long a cached threat model stays fresh."),
    key("mine.min_sources", Text, "0.6", "The share of a contract's sources that must have been analysed, from 0 to 1."),
    key("mine.github_api", Text, "https://api.github.com", "Where `assize intel` finds GitHub's API."),
    key("admin_api_key", Text, "", "What requests to `assize serve` send as X-Admin-Api-Key. Unset: the server doesn't start."),
    key("serve.max_runs", Positive, "4", "The most benchmarks that `assize serve` runs at once."),
    key("serve.max_concurrency", Positive, "100", "The highest `concurrency` that a request may ask for."),
    key("serve.max_executions", Positive, "100000", "The highest `num_executions` that a request may ask for."),
    key("mock.rules", Text, "", "A YAML file of keyword rules for the mock model. Unset: fixtures/mock/rules.yaml, if there is one."),
    key("mock.first_ms", Count, "0", "How long the mock model takes to its first event."),
    key("mock.gap_ms", Count, "0", "How long the mock model takes from each event to the next."),
    key("mock.rate_limit_every", Positive, "", "The mock model answers every Nth request with 429."),
    key("mock.error_every", Positive, "", "The mock model answers every Nth request with 500."),
    key("mock.cut_every", Positive, "", "The mock model cuts every Nth answer off before its end."),
    key("judge.backend", Judge, "", "`anthropic`, `openai`, `command`, `rules` or a registered judge. Unset: a registered one, else `anthropic`."),
    key("judge.model", Judge, "", "The model's name."),
    key("judge.base_url", Judge, "", "The model server's address. Unset: the provider's own."),
    key("judge.api_key", Judge, "", "Takes the place of ANTHROPIC_API_KEY or OPENAI_API_KEY."),
    key("judge.timeout", Judge, "2m", "For one request to the judge."),
    key("judge.concurrency", Judge, "4", "The most requests to the judge at once."),
    key("judge.retries", Judge, "3", "How often a rate limit, a server error or a dropped connection is retried."),
    key("judge.max_calls", Judge, "", "The most times that a run asks a model. Cases past it are errors."),
    key("judge.max_tokens", Judge, "8192", "The most tokens in a reply, thinking included."),
    key("judge.max_evidence", Judge, "48000", "The bytes of evidence in a prompt."),
    key("judge.temperature", Judge, "", "Unset: not sent, since many models refuse it."),
    key("judge.cache", Judge, "true", "Reuses the reply to an identical request. `--no-cache` turns it off."),
    key("judge.required", Judge, "false", "Makes a criterion that went unjudged an error."),
    key("judge.command", Judge, "", "The program of the `command` back end."),
    key("judge.command_input", Judge, "json", "What that program reads: `json` or `prompt`."),
    key("judge.command_reply", Judge, "", "The dotted path of the reply, if that program prints a JSON envelope."),
    key("judge.panel", Judge, "", "Several judges that vote. In a variable, a JSON list."),
];

/// The [`Key`] of a setting. A misspelt name doesn't compile.
#[macro_export]
macro_rules! setting {
    ($name:literal) => {{
        const KEY: &$crate::Key = $crate::Key::named($name).expect(concat!("there is no setting ", $name));
        KEY
    }};
}

impl Key {
    pub const fn named(name: &str) -> Option<&'static Self> {
        // Neither iterators nor `==` on strings work at compile time.
        let mut keys = KEYS;
        while let [key, rest @ ..] = keys {
            let (mut known, mut given) = (key.name.as_bytes(), name.as_bytes());
            while let ([a, known_rest @ ..], [b, given_rest @ ..]) = (known, given)
                && *a == *b
            {
                (known, given) = (known_rest, given_rest);
            }
            if known.is_empty() && given.is_empty() {
                return Some(key);
            }
            keys = rest;
        }
        None
    }

    /// `judge.model` is `EVAL_JUDGE__MODEL`.
    pub fn variable(&self) -> String {
        format!("EVAL_{}", self.name.replace('.', "__").to_uppercase())
    }

    /// Reads a variable's text, or a value of `assize.toml`, by this setting's type. `007` stays text where text is due.
    pub fn parse(&self, value: Json) -> Result<Json, String> {
        let text = match (&value, self.kind) {
            (_, Judge) => return self.check_with_judge(value),
            (_, Prices) => return check_prices(value),
            (Json::Array(items), List) if items.iter().all(Json::is_string) => return Ok(value),
            (Json::Array(_), List) => return Err("expected a list of strings".into()),
            (Json::Array(_) | Json::Object(_), _) => return Err("expected a single value".into()),
            (Json::String(text), _) => text.trim().to_owned(),
            _ => value.to_string(),
        };
        let parsed = match self.kind {
            Switch => match text.to_lowercase().as_str() {
                "1" | "true" | "yes" | "on" => Ok(true.into()),
                "0" | "false" | "no" | "off" => Ok(false.into()),
                _ => Err("1, true, yes or on, or 0, false, no or off"),
            },

            Count => text.parse::<u64>().map(Json::from).map_err(|_| "a whole number"),
            Positive => {
                text.parse::<std::num::NonZeroU32>().map(|n| n.get().into()).map_err(|_| "a whole number from 1")
            }
            Amount => {
                let amount = text.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount >= 0.0);
                amount.map(Json::from).ok_or("a number such as 2.50, without a currency")
            }
            Share => super::Share::try_from(text.clone()).map(|_| text.as_str().into()),
            List => Ok(text.split([',', '[', ']', '"', '\'', ' ']).filter(|word| !word.is_empty()).collect()),
            Text | Judge | Prices => Ok(text.as_str().into()),
        };
        parsed.map_err(|expected| format!("expected {expected}, found `{text}`"))
    }

    fn check_with_judge(&self, value: Json) -> Result<Json, String> {
        let alone = json!({ self.name.trim_start_matches("judge."): &value });
        match serde_json::from_value::<assize_judge::internal::Settings>(alone) {
            Ok(_) => Ok(value),
            // serde's message quotes the value.
            Err(_) if crate::secrets::shortest_secret(self.name).is_some() => Err("expected text in quotes".into()),
            Err(error) => Err(error.to_string()),
        }
    }
}

fn check_prices(value: Json) -> Result<Json, String> {
    let value = match value {
        Json::String(text) => {
            serde_json::from_str(&text).map_err(|error| format!("expected a JSON object: {error}"))?
        }
        table => table,
    };
    crate::cost::Prices::parse(&value).map(|_| value)
}

/// The settings' part of `.env.example`.
pub fn env_example() -> String {
    KEYS.iter()
        .map(|key| format!("# {}\n# {}={}\n", key.help, key.variable(), key.default))
        .collect::<Vec<_>>()
        .join("\n")
}
