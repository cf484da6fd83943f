//! The embeddings that `similar` compares: from the case's cassette, from the cache, or from a server.

mod server;
mod vector;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use assize_base::sync::lock;
use assize_base::text;
use serde::{Deserialize, Serialize};

pub use self::vector::Vector;
use crate::engine::{Frame, normalise};
use crate::fault::{self, Fault};
use crate::files::{self, FORMAT};
use crate::project::Project;
use crate::record::Status;
use crate::steps::{DEFAULT_TIMEOUT, Limit};

#[derive(Clone, Deserialize)]
pub struct Settings {
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub api_key: Option<String>,
    pub cache: bool,
}

/// The vectors that one execution of a case or fixture has fetched, by the text that its checks see.
#[derive(Debug, Default)]
pub struct Embeddings(Mutex<HashMap<String, Vector>>);

impl Embeddings {
    pub fn get(&self, text: &str) -> Option<Vector> {
        lock(&self.0).get(text).cloned()
    }
}

/// A cassette's embeddings.
#[derive(Deserialize, Serialize)]
pub struct Recording {
    pub model: Option<String>,
    /// By the SHA-256 of the text that was sent.
    pub vectors: BTreeMap<String, Vector>,
}

#[derive(Deserialize, Serialize)]
struct CacheEntry {
    format: u32,
    vector: Vector,
}

/// Adds the vectors of `texts` to the frame's [`Embeddings`]. Any trouble is an error, since the product isn't to blame.
pub async fn fetch(texts: Vec<String>, frame: &Frame, limit: Limit<'_>) -> Result<(), Fault> {
    // The server sees no secret, and a text that differs only in `unique` or `tmp` finds its recording.
    let (masker, volatile) = (frame.host.secrets.masker(), frame.volatile());
    let sent: Vec<_> = texts.iter().map(|text| normalise(&masker.mask(text), &volatile)).collect();
    let digests: Vec<_> = sent.iter().map(|text| text::sha256(text.as_bytes())).collect();
    let cassette = frame.calls.cassette();
    let recorded = cassette.map(|cassette| cassette.embeddings()).transpose()?.flatten();
    let model = &frame.engine.project().settings.embeddings.model;
    let usable = recorded.filter(|recorded| model.is_none() || recorded.model == *model);
    // Only vectors from one source are sure to be comparable, so a recording must have all of them.
    let replayed = usable.and_then(|usable| digests.iter().map(|digest| usable.vectors.get(digest).cloned()).collect());
    let vectors: Vec<Vector> = match replayed {
        Some(vectors) => vectors,
        None => ask(&sent, frame, limit).await.map_err(|mut fault| {
            if let (Some(cassette), Some(_)) = (cassette, recorded) {
                let lacks = if usable.is_some() { "these texts" } else { "embeddings by this model" };
                fault.notes.push(format!("{} doesn't have {lacks}; `--record` renews it", cassette.name()));
            }
            fault
        })?,
    };
    if let Some(cassette) = cassette {
        cassette.note_embeddings(digests.into_iter().zip(vectors.iter().cloned()));
    }
    lock(&frame.host.embeddings.0).extend(texts.into_iter().zip(vectors));
    Ok(())
}

/// The vector of each text. The server is only asked for those that aren't cached.
async fn ask(texts: &[String], frame: &Frame, limit: Limit<'_>) -> Result<Vec<Vector>, Fault> {
    let project = frame.engine.project();
    let settings = &project.settings.embeddings;
    let Some(base_url) = &settings.base_url else {
        return Err(fault::environment(
            "`similar` needs an embeddings server or a recording: set `embeddings.base_url` and `embeddings.model`",
        ));
    };
    let cached = |text| files::read_json::<CacheEntry>(&cache_path(project, text)).ok().map(|entry| entry.vector);
    let mut vectors: BTreeMap<&str, Option<Vector>> = texts.iter().map(|text| (text.as_str(), None)).collect();
    if settings.cache {
        vectors.iter_mut().for_each(|(text, vector)| *vector = cached(text));
    }
    let missing: Vec<&str> = vectors.iter().filter(|(_, vector)| vector.is_none()).map(|(text, _)| *text).collect();
    let limit = if limit.deadline.is_some() { limit } else { limit.within(Some(DEFAULT_TIMEOUT)) };
    let unusable = |cause| fault::environment(format!("can't get embeddings from {base_url}: {cause}"));
    for batch in missing.chunks(server::MOST_INPUTS) {
        let client = frame.engine.http_client().map_err(unusable)?;
        let answered = match limit.guard(server::embed(&client, base_url, batch, project)).await {
            Ok(answered) => answered.map_err(unusable)?,
            Err(fault) if fault.status == Status::Cancelled => return Err(fault),
            Err(fault) => return Err(unusable(fault.message)),
        };
        for (text, vector) in batch.iter().zip(answered) {
            let (path, entry) = (cache_path(project, text), CacheEntry { format: FORMAT, vector });
            // A cache that can't be written only costs another request.
            if settings.cache && fs::create_dir_all(path.with_file_name("")).is_ok() {
                let _ = files::write_json(&path, &entry);
            }
            vectors.insert(text, Some(entry.vector));
        }
    }
    Ok(texts.iter().filter_map(|text| vectors[text.as_str()].clone()).collect())
}

fn cache_path(project: &Project, text: &str) -> PathBuf {
    let Settings { base_url, model, .. } = &project.settings.embeddings;
    let key = text::sha256(serde_json::json!([base_url, model, text]).to_string().as_bytes());
    project.results().join(format!("cache/embeddings/{key}.json"))
}
