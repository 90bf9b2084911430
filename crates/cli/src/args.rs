//! The flags that all commands share.

use std::path::PathBuf;

use crate::ui::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The kubeconfig file [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,

    /// Print data for programs in place of text
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
}
