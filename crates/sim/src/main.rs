//! A simulator of Entra ID, Azure Resource Manager (ARM) and Microsoft Graph, on one HTTPS port.
//!
//! `server` hands each request to `entra` (tokens), `arm` (resources), `graph` (the directory) or
//! `control` (the tests' own API). All act on one `world`, whose tables remember their past so that
//! a reader can be shown a replica that lags. The crate shares no code with the rest of azbind, so
//! that it can catch its mistakes.

mod arm;
mod clock;
mod control;
mod entra;
mod exchange;
mod faults;
mod graph;
mod journal;
mod server;
mod settings;
mod simulator;
mod tls;
mod wire;
mod world;

use std::{fs, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Context;
use clap::Parser;
use serde_json::json;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;

use crate::{entra::issuers::Issuers, settings::Settings, simulator::Simulator, world::new_guid};

/// Simulates Entra ID, Azure Resource Manager and Microsoft Graph for tests.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Where to write sim.json (address and an Owner's secret) and ca.crt.
    #[arg(long, value_name = "DIR")]
    state_dir: PathBuf,
    /// Address to serve on. The control API asks for no token, so keep it private.
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// PEM certificate chain to serve, instead of one from a new CA.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// PEM key of --tls-cert.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// PEM roots to trust when fetching an issuer's documents. May be repeated.
    #[arg(long, value_name = "FILE")]
    issuer_ca: Vec<PathBuf>,
    /// JSON file of initial settings.
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .init();
    tls::install_provider()?;

    let settings = match &args.settings {
        Some(path) => {
            Settings::load(path).with_context(|| format!("--settings {}", path.display()))?
        }
        None => Settings::default(),
    };
    fs::create_dir_all(&args.state_dir)
        .with_context(|| format!("--state-dir {}", args.state_dir.display()))?;
    let state_dir = args.state_dir.canonicalize()?;
    // Left by an earlier run, it would send callers to a port that nobody serves.
    fs::remove_file(state_dir.join("sim.json")).ok();
    let listener = TcpListener::bind(args.listen)
        .await
        .with_context(|| format!("--listen {}", args.listen))?;
    let address = listener.local_addr()?;
    let (acceptor, ca_file) = match (&args.tls_cert, &args.tls_key) {
        (Some(cert), Some(key)) => (tls::from_files(cert, key)?, cert.canonicalize()?),
        _ => {
            let ca_file = state_dir.join("ca.crt");
            (tls::from_new_ca(address.ip(), &ca_file)?, ca_file)
        }
    };

    let simulator = Simulator::new(settings, Issuers::new(&args.issuer_ca)?)?;
    let url = tls::url(address);
    let subscription_id = new_guid();
    let owner = {
        let mut world = simulator.world.lock();
        let owner = world.add_tenant(&new_guid());
        world.add_subscription(&subscription_id, &owner.tenant_id, &owner.tenant_id);
        world.first_tenant.clone_from(&owner.tenant_id);
        owner
    };
    let description = json!({
        "url": url,
        "caFile": ca_file,
        "tenantId": owner.tenant_id,
        "subscriptionId": subscription_id,
        "owner": owner,
        "identityEndpoint": format!("{url}/msi/token"),
        "identityHeader": simulator.identity_header,
    });

    let mut terminate = signal(SignalKind::terminate())?;
    // Renamed into place, because callers poll for the file.
    let draft = state_dir.join("sim.json.tmp");
    fs::write(&draft, format!("{description:#}\n"))?;
    fs::rename(&draft, state_dir.join("sim.json"))?;
    tracing::info!(%url, "simulating Azure");

    tokio::select! {
        () = server::serve(listener, acceptor, Arc::new(simulator)) => {}
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(())
}
