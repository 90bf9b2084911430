//! The path to a field of a manifest.

/// Such as `spec.grants[0].roles`, in steps.
#[derive(Clone, Debug)]
pub(super) struct FieldPath(Vec<String>);

impl FieldPath {
    pub fn new(field: &str) -> Self {
        let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
        Self(steps.map(Into::into).collect())
    }

    /// From a JSON pointer, such as `/spec/grants/0/roles`.
    pub fn from_pointer(pointer: &str) -> Self {
        Self::new(&pointer.replace('/', ".").replace("~1", "/"))
    }

    /// Whether `other` is this field or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }
}
