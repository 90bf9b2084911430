//! `azbind validate`: what can be known about manifests without a cluster or Azure.

mod policies;
mod schema;
mod workloads;

use std::collections::BTreeMap;

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use k8s_openapi::api::core::v1::Namespace;
use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::schema::Schemas;
use crate::{
    args::Global,
    exit::{Exit, Outcome},
    input::{Document, Files},
    ui::{self, BAD, BOLD, DIM, Health, Line, WARN, count},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Severity {
    Error,
    Warning,
}

/// Something wrong with one field of one document.
#[derive(Serialize)]
pub(crate) struct Problem {
    severity: Severity,
    file: String,
    line: Option<u64>,
    document: usize,
    kind: String,
    name: String,
    field: String,
    message: String,
}

impl Problem {
    fn error(document: &Document, field: &str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            file: document.file.to_string(),
            line: document.line_of(field),
            document: document.number,
            kind: document.kind().into(),
            name: document.name().into(),
            field: field.into(),
            message: message.into(),
        }
    }

    fn warning(document: &Document, field: &str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(document, field, message)
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// It starts as a compiler's does, so that editors and CI can link to the place.
    pub fn line(&self) -> Line {
        let at = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let (style, severity) = match self.severity {
            Severity::Error => (BAD, "error"),
            Severity::Warning => (WARN, "warning"),
        };
        let field = if self.field.is_empty() {
            String::new()
        } else {
            format!("{}: ", self.field)
        };
        let object = format!("document {}, {} {}", self.document, self.kind, self.name);
        Line::new()
            .styled(BOLD, format_args!("{}{at}: ", self.file))
            .styled(style.bold(), format_args!("{severity}: "))
            .plain(format_args!("{field}{} ", self.message))
            .styled(
                DIM,
                format_args!("({})", object.trim_end_matches([',', ' '])),
            )
    }
}

/// The objects that the API server would accept, each with its document.
#[derive(Default)]
pub(crate) struct Manifests<'a> {
    pub bindings: Vec<(&'a Document, WorkloadIdentityBinding)>,
    pub profiles: Vec<(&'a Document, AzureProfile)>,
    pub policies: Vec<(&'a Document, WorkloadIdentityPolicy)>,
    /// The labels of each Namespace.
    pub namespaces: BTreeMap<String, BTreeMap<String, String>>,
    pub problems: Vec<Problem>,
}

/// The label that the API server gives every namespace.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

impl<'a> Manifests<'a> {
    /// `namespace` is for the bindings that name none.
    pub fn new(documents: &'a [Document], schemas: &Schemas, namespace: &str) -> Self {
        let mut all = Self::default();
        for document in documents {
            let problems = schemas.check(document);
            let is_sound = !problems.iter().any(Problem::is_error);
            all.problems.extend(problems);
            if is_sound && let Err(problem) = all.take(document, schemas, namespace) {
                all.problems.push(*problem);
            }
        }
        all
    }

    fn take(
        &mut self,
        document: &'a Document,
        schemas: &Schemas,
        namespace: &str,
    ) -> Result<(), Box<Problem>> {
        let namespace = document.namespace().unwrap_or(namespace);
        add(&mut self.bindings, document, schemas, Some(namespace))?;
        add(&mut self.profiles, document, schemas, None)?;
        add(&mut self.policies, document, schemas, None)?;
        if document.is::<Namespace>() {
            let labels = document.value["metadata"]["labels"].as_object();
            let labels = labels.into_iter().flatten();
            let labels = labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
            let labels = labels.chain([(NAMESPACE_NAME, document.name())]);
            let known = self.namespaces.entry(document.name().into()).or_default();
            known.extend(labels.map(|(key, value)| (key.into(), value.into())));
        }
        Ok(())
    }

    /// The labels that the namespace is known to have.
    pub fn labels(&self, namespace: &str) -> BTreeMap<String, String> {
        let bare = || [(NAMESPACE_NAME.into(), namespace.into())].into();
        self.namespaces.get(namespace).cloned().unwrap_or_else(bare)
    }
}

/// Parses the document if it is a `K`. As with kubectl, the last of two namesakes wins.
fn add<'a, K: Resource<DynamicType = ()> + DeserializeOwned>(
    objects: &mut Vec<(&'a Document, K)>,
    document: &'a Document,
    schemas: &Schemas,
    namespace: Option<&str>,
) -> Result<(), Box<Problem>> {
    if !document.is::<K>() {
        return Ok(());
    }
    let mut object: K = serde_json::from_value(schemas.as_stored(document))
        .map_err(|error| Problem::error(document, "", error.to_string()))?;
    object.meta_mut().namespace = namespace.map(Into::into);
    let is_namesake = |other: &K| {
        (&other.meta().name, &other.meta().namespace)
            == (&object.meta().name, &object.meta().namespace)
    };
    let earlier = objects.iter().position(|(_, other)| is_namesake(other));
    let earlier = earlier.map(|index| objects.remove(index));
    objects.push((document, object));
    earlier.map_or(Ok(()), |(first, _)| {
        let message = format!(
            "replaces the one in {}, document {}",
            first.file, first.number
        );
        Err(Problem::warning(document, "metadata.name", message).into())
    })
}

#[derive(Serialize)]
struct Report {
    valid: bool,
    bindings: usize,
    policies: usize,
    profiles: usize,
    problems: Vec<Problem>,
}

pub(crate) fn run(global: &Global, args: &Args) -> Outcome {
    let documents = args.files.read()?;
    let namespace = global.namespace.as_deref().unwrap_or("default");
    let mut manifests = Manifests::new(&documents, &Schemas::load(), namespace);
    let number_of = |is: fn(&Document) -> bool| documents.iter().filter(|d| is(d)).count();
    let policies = number_of(Document::is::<WorkloadIdentityPolicy>);
    let profiles = number_of(Document::is::<AzureProfile>);
    // What a faulty policy or profile would allow is anybody's guess.
    let are_sound = |kind: &str| {
        !manifests
            .problems
            .iter()
            .any(|p| p.is_error() && p.kind == kind)
    };
    let judge = policies > 0 && are_sound("WorkloadIdentityPolicy") && are_sound("AzureProfile");

    let mut problems = std::mem::take(&mut manifests.problems);
    problems.extend(policies::check(
        &manifests,
        judge,
        global.namespace.is_some(),
    ));
    problems.extend(workloads::check(&documents, &manifests, namespace));
    problems.sort_by(|a, b| (&a.file, a.document, a.line).cmp(&(&b.file, b.document, b.line)));
    let report = Report {
        valid: !problems.iter().any(|p| p.is_error() || args.strict),
        bindings: number_of(Document::is::<WorkloadIdentityBinding>),
        policies,
        profiles,
        problems,
    };
    ui::show(global.output, &report, lines)?;
    Ok(Exit::problem_if(!report.valid))
}

fn lines(report: &Report) -> Vec<Line> {
    let errors = report.problems.iter().filter(|p| p.is_error()).count();
    let warnings = report.problems.len() - errors;
    let health = match (report.valid, warnings) {
        (false, _) => Health::Broken,
        (true, 0) => Health::Ok,
        (true, _) => Health::Warning,
    };
    let mut summary = health.mark().plain(format_args!(
        "{}, {} and {}: {}, {}",
        count(report.bindings, "binding"),
        count(report.policies, "policy"),
        count(report.profiles, "profile"),
        count(errors, "error"),
        count(warnings, "warning"),
    ));
    if report.policies == 0 && report.bindings > 0 {
        summary = summary.styled(DIM, " (give the policies too, to check what they allow)");
    }
    report
        .problems
        .iter()
        .map(Problem::line)
        .chain([summary])
        .collect()
}
