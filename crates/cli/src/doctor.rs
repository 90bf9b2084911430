//! `azbind doctor`: checks each link between a pod and its Azure token. It writes nothing.
//!
//! ```text
//! read ─▶ observed ─▶ checks ─▶ Report
//! (I/O)   (data)      (pure)
//! ```

mod checks;
mod environment;
mod observed;
mod read;
#[cfg(test)]
mod tests;

use crate::{
    args::Global,
    cluster::{Cluster, NotInstalled, Selection},
    exit::Outcome,
    ui::Progress,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub(crate) async fn run(global: &Global, Args { selection }: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let progress = Progress::start("Checking the cluster");
    let report = match cluster.bindings(&selection).await {
        Err(error) if error.is::<NotInstalled>() => checks::without_crds(),
        bindings => {
            let namespace = (!selection.all_namespaces).then_some(&*cluster.namespace);
            checks::diagnose(&read::everything(&cluster, namespace, bindings?, &progress).await)
        }
    };
    drop(progress);
    report.print(global.output)
}
