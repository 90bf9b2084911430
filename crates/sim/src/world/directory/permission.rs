//! Graph's application permissions, which are app roles of Graph's own service principal.

use super::objects::AppRole;

pub const GRAPH_APP_ID: &str = "00000003-0000-0000-c000-000000000000";

#[derive(Clone, Copy, PartialEq)]
pub enum GraphPermission {
    ApplicationReadAll,
    ApplicationReadWriteAll,
    ApplicationReadWriteOwnedBy,
    AppRoleAssignmentReadWriteAll,
    DirectoryReadAll,
    DirectoryReadWriteAll,
    GroupReadAll,
    GroupReadWriteAll,
    GroupMemberReadAll,
    GroupMemberReadWriteAll,
    RoleManagementReadWriteDirectory,
    UserReadAll,
}

/// Each with its value and its id, which is the same in every tenant.
#[rustfmt::skip]
const PERMISSIONS: [(GraphPermission, &str, &str); 12] = {
    use GraphPermission::*;
    [
        (ApplicationReadAll, "Application.Read.All", "9a5d68dd-52b0-4cc2-bd40-abcf44ac3a30"),
        (ApplicationReadWriteAll, "Application.ReadWrite.All", "1bfefb4e-e0b5-418b-a88f-73c46d2cc8e9"),
        (ApplicationReadWriteOwnedBy, "Application.ReadWrite.OwnedBy", "18a4783c-866b-4cc7-a460-3d5e5662c884"),
        (AppRoleAssignmentReadWriteAll, "AppRoleAssignment.ReadWrite.All", "06b708a9-e830-4db3-a914-8e69da51d44f"),
        (DirectoryReadAll, "Directory.Read.All", "7ab1d382-f21e-4acd-a863-ba3e13f7da61"),
        (DirectoryReadWriteAll, "Directory.ReadWrite.All", "19dbc75e-c2e2-444c-a770-ec69d8559fc7"),
        (GroupReadAll, "Group.Read.All", "5b567255-7703-4780-807c-7be8301ae99b"),
        (GroupReadWriteAll, "Group.ReadWrite.All", "62a82d76-70ea-41e2-9197-370581804d09"),
        (GroupMemberReadAll, "GroupMember.Read.All", "98830695-27a2-44f7-8c18-0c3ebc9698f6"),
        (GroupMemberReadWriteAll, "GroupMember.ReadWrite.All", "dbaae8cf-10b5-4b86-a4a1-f871c94c6695"),
        (RoleManagementReadWriteDirectory, "RoleManagement.ReadWrite.Directory", "9e3f62cf-ca93-4989-b6ce-bf83c28f9fe8"),
        (UserReadAll, "User.Read.All", "df021288-bdef-4463-88db-98f22de89214"),
    ]
};

impl GraphPermission {
    pub fn from_claim(role: &str) -> Option<Self> {
        let found = PERMISSIONS.iter().find(|(_, value, _)| *value == role);
        found.map(|(permission, ..)| *permission)
    }

    pub(super) fn app_roles() -> Vec<AppRole> {
        let role =
            |(_, value, id): (_, &str, &str)| AppRole::for_applications(id.into(), value.into());
        PERMISSIONS.map(role).into()
    }
}
