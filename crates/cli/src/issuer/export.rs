//! `azbind issuer export`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use azbind_core::issuer::Unreachable;
use serde::Serialize;
use serde_json::json;

use super::{
    keys::{ALGORITHM, KeySet},
    source::{DISCOVERY, KEY_SET, Source, unreachable},
};
use crate::{
    args::Global,
    exit::{BadInput, Exit, Outcome},
    ui::{self, Line},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write to, which is to be served at the issuer's URL
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,

    #[command(flatten)]
    source: Source,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    issuer: String,
    key_ids: Vec<String>,
    files: Vec<Written>,
}

#[derive(Serialize)]
struct Written {
    path: String,
    url: String,
}

pub(super) async fn run(global: &Global, Args { dir, source }: Args) -> Outcome {
    let issuer = source.read(global).await?;
    if let Some(why) = unreachable(&issuer.url)? {
        let message = format!(
            "Entra cannot reach the issuer {}, which {why}; give the API server a public https \
             --service-account-issuer, and pass it as --issuer until then",
            issuer.url
        );
        // An Entra of one's own, as in Azure Stack, may reach a private address.
        if why != Unreachable::PrivateAddress {
            return Err(BadInput(message).into());
        }
        ui::warning(message);
    }
    let key_ids: Vec<_> = issuer.keys.iter().map(|key| key.kid.clone()).collect();
    let before = fs::read(dir.join(KEY_SET)).ok();
    let before = before.and_then(|text| serde_json::from_slice::<KeySet>(&text).ok());
    let discovery = json!({
        "issuer": issuer.url,
        "jwks_uri": issuer.url_of(KEY_SET),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [ALGORITHM],
    });
    let mut files = Vec::new();
    for (name, document) in [
        (KEY_SET, json!({"keys": issuer.keys})),
        (DISCOVERY, discovery),
    ] {
        let file = dir.join(name);
        let path = file.display().to_string();
        replace(&file, &format!("{document:#}\n"))
            .map_err(|error| BadInput(format!("cannot write {path}: {error}")))?;
        files.push(Written {
            path,
            url: issuer.url_of(name),
        });
    }
    for key in before.iter().flat_map(|set| &set.keys) {
        if !key_ids.contains(&key.kid) {
            ui::warning(format_args!(
                "key {} is dropped; once this is published, the tokens that it signed stop working",
                key.kid
            ));
        }
    }
    let report = Report {
        issuer: issuer.url,
        key_ids,
        files,
    };
    ui::show(global.output, &report, lines)?;
    Ok(Exit::Success)
}

/// The folder may be served while it is written.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = path.with_extension("new");
    fs::write(&draft, text)?;
    fs::rename(draft, path)
}

fn lines(report: &Report) -> Vec<Line> {
    let keys = report.key_ids.iter().map(|id| format!("Key {id}"));
    let files = (report.files.iter()).map(|file| format!("Serve {} at {}", file.path, file.url));
    let lines = keys
        .chain(files)
        .chain(["Then run `azbind issuer verify`.".into()]);
    lines.map(|text| Line::new().plain(text)).collect()
}
