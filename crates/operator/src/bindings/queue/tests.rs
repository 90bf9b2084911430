use azbind_azure::Urgency::*;
use azbind_core::arm::SubscriptionId;

use super::*;

type Queue = WorkQueue<fn(&Key) -> Lane>;

/// A binding whose name starts with `far` has grants in another subscription.
fn queue() -> Queue {
    let lane_of = |key: &Key| Lane::Profile {
        name: "default".into(),
        elsewhere: (key.name().starts_with("far")).then(|| SubscriptionId(Default::default())),
    };
    WorkQueue::new(lane_of, 1.0)
}

fn add_crowd(queue: &mut Queue, stem: &str, namespaces: usize, urgency: Urgency, now: Instant) {
    for number in 0..1000 {
        let key = Key::new(
            &format!("team-{}", number % namespaces),
            &format!("{stem}-{number}"),
        );
        queue.add(key, Work::new(urgency), now);
    }
}

fn drain(queue: &mut Queue, now: Instant) -> Vec<Ticket> {
    std::iter::from_fn(|| queue.pop(now)).collect()
}

#[test]
fn no_crowd_takes_the_worker_that_a_new_binding_needs() {
    for (stem, namespaces, urgency) in [
        ("app", 100, Deletion),
        ("app", 100, Bulk),
        ("app", 100, Check),
        ("app", 1, Edit),
        ("far", 100, Edit),
    ] {
        let (mut queue, now) = (queue(), Instant::now());
        add_crowd(&mut queue, stem, namespaces, urgency, now);
        assert!((8..=48).contains(&drain(&mut queue, now).len()));
        queue.add(Key::new("shop", "new"), Work::new(Edit), now);
        assert_eq!(
            queue.pop(now).unwrap().key.name(),
            "new",
            "{stem} {urgency:?}"
        );
    }
}

#[test]
fn namespaces_take_turns_and_an_edit_overtakes_its_own_bulk_work() {
    let (mut queue, now) = (queue(), Instant::now());
    add_crowd(&mut queue, "app", 3, Bulk, now);
    let mut running = drain(&mut queue, now);
    let turns = running.iter().map(|ticket| ticket.key.namespace());
    assert!(turns.eq(["team-0", "team-1", "team-2"].into_iter().cycle().take(16)));

    queue.add(Key::new("shop", "late"), Work::new(Bulk), now);
    queue.finish(running.remove(0), NextPass::OnChange.into(), now);
    assert_eq!(queue.pop(now).unwrap().key.name(), "late");

    queue.add(Key::new("team-0", "app-999"), Work::new(Edit), now);
    assert_eq!(queue.pop(now).unwrap().key.name(), "app-999");
}

#[test]
fn a_binding_has_one_pass_at_a_time_and_loses_no_trigger() {
    let (mut queue, now, key) = (queue(), Instant::now(), Key::new("shop", "app"));
    queue.add(key.clone(), Work::new(Edit), now);
    queue.add(key.clone(), Work::CHECK, now);
    let mut served = Vec::new();
    while let Some(ticket) = queue.pop(now) {
        if served.is_empty() {
            (0..3).for_each(|_| queue.add(key.clone(), Work::new(Bulk), now));
        }
        assert!(queue.pop(now).is_none());
        served.push(ticket.work.urgency);
        queue.finish(ticket, NextPass::OnChange.into(), now);
    }
    assert_eq!(served, [Edit, Bulk, Check]);
}

#[test]
fn only_the_first_retries_of_an_edit_count_as_one_and_a_gone_binding_leaves_nothing() {
    let (mut queue, mut now) = (queue(), Instant::now());
    queue.add(Key::new("shop", "app"), Work::new(Edit), now);
    let wait = Duration::from_secs(10);
    for expected in [Edit, Edit, Bulk] {
        let ticket = queue.pop(now).unwrap();
        assert_eq!(ticket.work.urgency, expected);
        let check_in = Some(wait * 100);
        queue.finish(
            ticket,
            Next {
                check_in,
                ..NextPass::Retry(wait).into()
            },
            now,
        );
        assert!(queue.pop(now).is_none());
        now += wait;
    }
    let ticket = queue.pop(now).unwrap();
    queue.finish(
        ticket,
        Next {
            is_gone: true,
            ..Next::default()
        },
        now,
    );
    assert!(queue.next_timer().is_none() && queue.bindings.is_empty() && queue.shares.is_empty());
}

#[test]
fn an_outage_parks_the_fleet_which_then_resumes_gradually() {
    let (mut queue, now) = (queue(), Instant::now());
    add_crowd(&mut queue, "app", 10, Bulk, now);
    let run = |queue: &mut Queue, at, next: fn() -> NextPass| {
        let mut passes = 0;
        while let Some(ticket) = queue.pop(at) {
            queue.finish(ticket, next().into(), at);
            passes += 1;
        }
        passes
    };
    assert_eq!(
        run(&mut queue, now, || NextPass::AfterOutage(
            Duration::from_mins(10)
        )),
        1000
    );
    let later = now + Duration::from_mins(5);
    assert!(queue.pop(later).is_none());

    queue.recover(later);
    let resumed =
        [0, 1, 2, 3, 10].map(|n| run(&mut queue, later + RECOVERY_STEP * n, || NextPass::OnChange));
    assert_eq!(resumed, [1, 1, 2, 4, 992]);
}
