//! Stops the writes of one task once what authorised them no longer holds.

use std::sync::Arc;

use azbind_core::azure::{Failure, FailureKind};
use tokio::sync::SetOnce;

tokio::task_local! {
    static FENCE: WriteFence;
}

/// A condition that is checked right before each write is sent. Once it has been false, the fence
/// stays closed.
#[derive(Clone)]
pub struct WriteFence {
    condition: Arc<dyn Fn() -> bool + Send + Sync>,
    closed: Arc<SetOnce<()>>,
}

impl WriteFence {
    pub fn new(condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self {
            condition: Arc::new(condition),
            closed: Arc::default(),
        }
    }

    /// Checks the condition. If it is false, writes that wait in the pacer fail at once.
    pub fn is_open(&self) -> bool {
        if !self.closed.initialized() && !(self.condition)() {
            self.closed.set(()).ok();
        }
        !self.closed.initialized()
    }

    /// Applies the fence to every write that `work` makes. A write that has been sent is still
    /// awaited, so that its result is known.
    pub async fn scope<T>(&self, work: impl Future<Output = T>) -> T {
        FENCE.scope(self.clone(), work).await
    }
}

/// Waits for `admission`, unless the task's fence closes before it ends.
pub(crate) async fn guard<T>(
    admission: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let Ok(fence) = FENCE.try_with(WriteFence::clone) else {
        return admission.await;
    };
    let admitted = tokio::select! {
        biased;
        _ = fence.closed.wait() => None,
        admitted = admission => Some(admitted),
    };
    admitted.filter(|_| fence.is_open()).unwrap_or_else(|| {
        let detail = "it was not sent, since what authorised it has changed";
        Err(Failure::new(FailureKind::Unavailable, detail))
    })
}

#[cfg(test)]
mod tests {
    use std::{
        future::pending,
        sync::atomic::{AtomicBool, Ordering::SeqCst},
    };

    use futures::FutureExt;

    use super::*;

    fn fence() -> (WriteFence, Arc<AtomicBool>) {
        let allowed = Arc::new(AtomicBool::new(true));
        let seen = allowed.clone();
        (WriteFence::new(move || seen.load(SeqCst)), allowed)
    }

    #[tokio::test]
    async fn the_condition_is_checked_after_the_wait_and_the_fence_stays_closed() {
        let (fence, allowed) = fence();
        let write = async |still_allowed| {
            let admission = async {
                allowed.store(still_allowed, SeqCst);
                Ok(())
            };
            fence.scope(guard(admission)).await.is_ok()
        };
        assert!(write(true).await);
        assert!(!write(false).await);
        allowed.store(true, SeqCst);
        assert!(!write(true).await);
        assert!(guard(async { Ok(()) }).await.is_ok());
    }

    #[tokio::test]
    async fn a_waiting_write_leaves_the_queue_when_the_fence_closes() {
        let (fence, allowed) = fence();
        let mut write = Box::pin(fence.scope(guard::<()>(pending())));
        assert_eq!((&mut write).now_or_never(), None);

        allowed.store(false, SeqCst);
        assert!(!fence.is_open());

        let failure = write.now_or_never().unwrap().unwrap_err();
        assert!(failure.detail.contains("not sent"), "{failure}");
    }
}
