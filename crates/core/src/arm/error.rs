//! Why a text is not an ARM id.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    #[error("it is a URL; use the Resource ID from the resource's Properties page in the portal")]
    Url,
    #[error("the profile has no variable $({0}); add it to the profile's spec.variables")]
    UnknownVariable(String),
    #[error("the namespace has no label {0}; ask a cluster administrator to set it")]
    MissingLabel(String),
    #[error("it holds {0:?}, which an ARM id cannot; write the id plainly, with no escapes")]
    Character(char),
    #[error("it has an empty segment, or one that ends in a dot; remove any '//' and '..'")]
    Segment,
    #[error("{0:?} is not a GUID")]
    Guid(String),
    #[error(
        "it is not a whole ARM id; use /subscriptions/GUID, resourceGroups/NAME or \
         resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME"
    )]
    Shape,
    #[error("it does not end in /providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME")]
    NotAnIdentity,
    #[error("it does not end in /providers/Microsoft.Authorization/roleAssignments/GUID")]
    NotAnAssignment,
    #[error("it is not a role's name, GUID or definition id")]
    NotARole,
    #[error("it does not end in /providers/{0}/NAME")]
    NotOfType(&'static str),
    #[error("it is not the plain name of a database or container, of at most 100 characters")]
    NotACosmosName,
    #[error("it is not a permission of an access policy")]
    NotAPermission,
    #[error(
        "{0:?} is not a group's object id, and names are not unique; use the GUID that \
         `az ad group show --group NAME --query id` prints"
    )]
    NotAGroupId(String),
    #[error(
        "{0:?} is not an application id; use the GUID that \
         `az ad sp list --display-name NAME --query '[].appId'` prints"
    )]
    NotAnAppId(String),
    #[error(
        "the value of $({0}) could change what the condition means; use only letters, digits and \
         the characters - _ . / in it"
    )]
    NotPlain(String),
    #[error("it is blank; leave the field out to allow the roles with any condition")]
    BlankCondition,
}
