//! Pacing, on a paused clock.

use azbind_core::arm::{IdentityId, Scope, SubscriptionId, TenantId};
use futures::future::join_all;
use tokio::time::sleep;
use uuid::Uuid;

use super::*;

fn write(subscription: u128) -> Cost {
    Cost {
        lane: Lane {
            tenant: TenantId(Uuid::nil()),
            subscription: Some(SubscriptionId(Uuid::from_u128(subscription))),
            class: Class::IdentityWrite,
        },
        identity: None,
    }
}

fn write_to(name: &str) -> Cost {
    let group = Scope::of_group(SubscriptionId(Uuid::from_u128(1)), "group").unwrap();
    Cost {
        identity: IdentityId::new(&group, name).ok(),
        ..write(1)
    }
}

/// Seconds until each of `count` requests, made at once, may go.
async fn waits(
    pacer: &Pacer,
    cost: &Cost,
    tenant: &str,
    priority: Priority,
    count: usize,
) -> Vec<f64> {
    let started = Instant::now();
    let caller = Caller {
        tenant: tenant.into(),
        priority,
    };
    let one = async || {
        pacer.admit(cost, &caller).await.unwrap();
        started.elapsed().as_secs_f64()
    };
    let mut times = join_all((0..count).map(|_| one())).await;
    times.sort_by(f64::total_cmp);
    times
}

async fn last(pacer: &Pacer, cost: &Cost, count: usize) -> f64 {
    waits(pacer, cost, "team", Priority::Change, count).await[count - 1]
}

fn most_within(times: &[f64], seconds: f64) -> usize {
    let from = |start: &f64| {
        times
            .iter()
            .filter(|t| (*start..start + seconds).contains(t))
            .count()
    };
    times.iter().map(from).max().unwrap()
}

async fn later<T>(work: impl Future<Output = T>) -> T {
    sleep(Duration::from_secs(10)).await;
    work.await
}

#[tokio::test(start_paused = true)]
async fn four_hundred_writes_keep_to_two_a_second_and_waste_little() {
    let times = waits(&Pacer::new(1.0), &write(1), "team", Priority::Change, 400).await;
    assert_eq!(
        (most_within(&times, 20.0), most_within(&times, 12.0)),
        (40, 24)
    );
    assert!(times[399] < 205.0, "{}", times[399]);
    assert!((19.8..22.0).contains(&last(&Pacer::new(10.0), &write(1), 400).await));
}

#[tokio::test(start_paused = true)]
async fn a_busy_identity_keeps_to_its_limit_and_holds_up_no_other() {
    let (pacer, busy, other) = (Pacer::new(1.0), write_to("busy"), write_to("other"));
    let (times, other) = tokio::join!(
        waits(&pacer, &busy, "team", Priority::Change, 20),
        later(last(&pacer, &other, 1))
    );
    assert_eq!(
        (most_within(&times, 20.0), most_within(&times, 12.0)),
        (5, 3)
    );
    assert_eq!(other, 0.0);
}

#[tokio::test(start_paused = true)]
async fn subscriptions_share_their_tenants_limit() {
    let pacer = Pacer::new(1.0);
    let costs: Vec<_> = (1..=8).map(write).collect();
    let all = costs
        .iter()
        .map(|cost| waits(&pacer, cost, "team", Priority::Change, 50));
    assert_eq!(most_within(&join_all(all).await.concat(), 20.0), 200);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_is_not_stuck_behind_a_crowd() {
    for (tenant, priority) in [("crowd", Priority::Change), ("team", Priority::Background)] {
        let (pacer, cost) = (Pacer::new(1.0), write(1));
        let crowd = waits(&pacer, &cost, tenant, priority, 200);
        let (_, wait) = tokio::join!(crowd, later(last(&pacer, &cost, 1)));
        assert!(wait < 2.1, "{wait}");
    }
}

#[tokio::test(start_paused = true)]
async fn background_work_yields_but_does_not_starve() {
    let (pacer, cost) = (Pacer::new(1.0), write(1));
    let background = later(waits(&pacer, &cost, "team", Priority::Background, 1));
    let (_, wait) = tokio::join!(last(&pacer, &cost, 200), background);
    assert!((4.0..12.0).contains(&wait[0]), "{wait:?}");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_pauses_and_slows_one_subscription_which_then_recovers() {
    let (pacer, cost) = (Pacer::new(1.0), write(1));
    let usual = last(&Pacer::new(1.0), &cost, 44).await;
    for _ in 0..4 {
        pacer.throttled(Account::Provider(cost.lane), Duration::from_secs(20));
    }
    assert_eq!(last(&pacer, &write(2), 1).await, 0.0);
    assert!((20.0..20.1).contains(&last(&pacer, &cost, 1).await));
    assert!((1.4..1.7).contains(&(last(&pacer, &cost, 43).await / usual)));

    sleep(Duration::from_secs(900)).await;
    assert!(last(&pacer, &cost, 44).await / usual < 1.01);
}

#[tokio::test(start_paused = true)]
async fn waiting_has_a_deadline_and_who_gives_up_costs_nothing() {
    let (pacer, cost) = (Pacer::new(1.0), write(1));
    let caller = Caller {
        tenant: "team".into(),
        priority: Priority::Change,
    };
    let outcomes = join_all((0..1000).map(|_| pacer.admit(&cost, &caller))).await;
    assert_eq!(
        outcomes[999].as_ref().unwrap_err().kind,
        FailureKind::Throttled
    );
    assert!(last(&pacer, &cost, 1).await < 2.1);
}

#[tokio::test(start_paused = true)]
async fn urgent_deletes_go_first_and_a_few_do_not_wait_at_all() {
    let pacer = Pacer::new(1.0);
    let mut delete = write(1);
    delete.lane.class = Class::Delete;
    let urgent = async {
        sleep(Duration::from_secs(1)).await;
        Urgency::Quarantine
            .scope(waits(&pacer, &delete, "team", Priority::Change, 12))
            .await
    };
    let (_, urgent) = tokio::join!(last(&pacer, &delete, 200), urgent);
    assert!(urgent[5] < 0.001, "{urgent:?}");
    assert!((3.0..4.0).contains(&urgent[11]), "{urgent:?}");

    sleep(Duration::from_secs(120)).await;
    pacer.throttled(delete.lane.gateway(), Duration::from_secs(5));
    assert!(Urgency::Quarantine.scope(last(&pacer, &delete, 1)).await >= 5.0);
}
