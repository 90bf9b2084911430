mod input;
mod repository;
mod rules;

use std::fs;

use super::{Report, check, exit_code};
use crate::{
    exit::Exit,
    input::{Files, Input},
};

const BINDING: &str = "\
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata: {name: app, namespace: team}
spec:
  roleAssignments:
    - role: Reader
      scope: resourceGroups/dns
";
const UNRELATED: &str =
    "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: {any: thing}\n";

/// For namespace `team`. `roles` and `scope` are YAML.
fn policy(roles: &str, scope: &str) -> String {
    format!(
        "apiVersion: azbind.dev/v1alpha1\nkind: WorkloadIdentityPolicy\nmetadata: {{name: teams}}\n\
         spec:\n  namespaces: {{names: [team]}}\n  grants: [{{roles: [{roles}], scopes: ['{scope}']}}]\n"
    )
}

fn piped(documents: &[&str]) -> Report {
    check(&Input::piped(documents.join("---\n")).unwrap(), None, false)
}

/// Each as `severity: field: message`.
fn problems(documents: &[&str]) -> Vec<String> {
    let problems = piped(documents).problems.into_iter();
    problems
        .map(|p| format!("{}: {}: {}", p.severity, p.field, p.message))
        .collect()
}

/// What a terminal without colour shows.
fn text(report: &Report) -> String {
    let lines: Vec<_> = report.lines().iter().map(ToString::to_string).collect();
    anstream::adapter::strip_str(&lines.join("\n")).to_string()
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(root)
    }

    fn files(&self, paths: &[&str], recursive: bool) -> Files {
        let paths = paths.iter().map(|path| self.0.path().join(path)).collect();
        Files { paths, recursive }
    }

    /// `validate -R -f PATH...`
    fn validate(&self, paths: &[&str]) -> (Exit, String) {
        let input = self.files(paths, true).scan(&[]).unwrap();
        let report = check(&input, None, false);
        let root = format!("{}/", self.0.path().display());
        (exit_code(&input, &report), text(&report).replace(&root, ""))
    }
}
