//! Writes the CRDs into the folder given as the only argument.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: crdgen FOLDER")?);
    fs::create_dir_all(&folder)?;
    for (name, yaml) in azbind_api::definition_files()? {
        fs::write(folder.join(name), yaml)?;
    }
    Ok(())
}
