use azbind_core::plan::{
    Action, Check, Knowledge, Notice, Outcome, Patience, Plan, ProfileState, Retry, Situation,
    Step, output_keys, plan,
};

use crate::traits::*;

shape!(Situation {
    binding,
    profiles,
    policies,
    namespace_labels,
    own_client_ids,
    patience
});
implements!(Situation: Clone + Debug);
shape!(ProfileState {
    parsed,
    protected,
    frozen,
    synced
});
implements!(ProfileState: Clone + Debug);
members!(ProfileState: new);
shape!(Patience { stall, revoke, lag });
implements!(Patience: Copy + Debug + Default);
shape!(Plan {
    steps,
    wake_at,
    retry,
    ..
});
implements!(Plan: Clone + Debug + Default);
shape!(Retry { slowly, not_before });
implements!(Retry: Copy + Debug + Eq);
shape!(Step { action, notice });
implements!(Step: Clone + Debug + PartialEq);
shape!(Action::Azure { profile, call } | Action::Cluster(_));
implements!(Action: Clone + Debug + PartialEq);
members!(Action: is_write);
shape!(Outcome::Azure(_) | Outcome::Cluster(_));
implements!(Outcome: Clone + Debug);
members!(Outcome: succeeded);
shape!(Notice {
    reason,
    message,
    drifted
});
implements!(Notice: Clone + Debug + Eq);
shape!(Check::Skip | Check::Due | Check::Forced);
implements!(Check: Copy + Debug + Default + Eq);
implements!(Knowledge: Clone + Debug + Default);
members!(Knowledge: begin, finish, doubts_end, learn);
