use azbind_core::restart::{
    Admission, Case, Decision, MAX_LISTED, Objects, PodSummary, Probe, Published, Report, Shortage,
    State, Step, Verdict, Wake, Workload, WorkloadKind, WorkloadRef, account, containers,
    is_rolling,
};

use crate::traits::*;

shape!(Case {
    workload,
    pods,
    reported,
    ..
});
implements!(Case: Clone + Debug);
members!(Case: reads, decide, record, entry);
shape!(Decision::Done | Decision::Report(_, _) | Decision::Act { step, like, record });
implements!(Decision: Clone + Debug + PartialEq);
shape!(Step::Roll(_) | Step::RestartAt(_) | Step::Evict);
implements!(Step: Clone + Debug + Eq);
shape!(PodSummary {
    name,
    uid,
    account,
    workload,
    ready,
    terminating,
    ..
});
implements!(PodSummary: Clone + Debug + Eq);
members!(PodSummary: of, client_ids);
shape!(Admission::Safe | Admission::Hold(_) | Admission::AskGuard);
implements!(Admission: Clone + Debug + Eq);
shape!(Probe { pod });
implements!(Probe: Clone + Debug);
members!(Probe: from_template, from_pod, for_guard, judge);
shape!(Published { client_id, .. });
implements!(Published: Copy + Debug);
members!(Published: of, is_on, yields_to, judge, report, shows);
shape! {
    Verdict::Current
    | Verdict::MissingId
    | Verdict::WrongId(_)
    | Verdict::OldConfig
    | Verdict::Pinned
}
implements!(Verdict: Copy + Debug + Eq);
members!(Verdict: is_outdated);
shape!(Report {
    workloads,
    condition
});
implements!(Report: Clone + Debug + PartialEq);
shape! {
    State::Restarting
    | State::Queued
    | State::NotAdmitted(_)
    | State::QuotaExceeded
    | State::DisruptionBudget
    | State::Stuck
    | State::GaveUp
    | State::KubernetesError(_)
    | State::Paused
    | State::Partitioned
    | State::NeedsEviction
    | State::Controlled(_)
    | State::PolicyNever
    | State::Suspended
    | State::OtherBinding(_)
    | State::Job
    | State::NoOwner
    | State::Pinned
}
implements!(State: Clone + Debug + Eq);
members!(State: reason, may_pass);
shape!(Shortage {
    workload,
    account,
    ..
});
implements!(Shortage: Clone + Debug + Eq);
members!(Shortage: of, next_wake);
shape!(Wake { value, due });
implements!(Wake: Clone + Debug + Eq);
shape! {
    WorkloadKind::Deployment
    | WorkloadKind::StatefulSet
    | WorkloadKind::DaemonSet
    | WorkloadKind::ReplicaSet
    | WorkloadKind::Job
    | WorkloadKind::Rollout
    | WorkloadKind::Pod
    | WorkloadKind::Other(_)
}
implements!(WorkloadKind: Clone + Debug + Ord);
members!(WorkloadKind: as_str, resource);
shape!(WorkloadRef { kind, name });
implements!(WorkloadRef: Clone + Debug + Ord + Display);
members!(WorkloadRef: new);
