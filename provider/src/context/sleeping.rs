//! A context's part in waiting: arming its engine for several sleepers, and waking them when another thread has news.

use super::{Context, State};
use crate::errno::Result;
use crate::waiting::Bell;
use flitwire::Counter;
use std::sync::Arc;

impl Context {
    /// A waiter's poll, which gives the engine's pulse.
    pub fn poll_quietly(&self) -> Result<u64> {
        self.enter_quietly(|state| {
            state.poll();
            Ok(state.share_news())
        })
    }

    /// Has the engine signal `bell` at its next work, and gives false if it has some now.
    pub fn arm(&self, bell: &Arc<Bell>) -> Result<bool> {
        self.enter_quietly(|state| state.arm(bell))
    }

    /// The progress thread's poll and [`arm`](Self::arm); `None` if the program is seeing to that.
    pub fn stand_in(&self, bell: &Arc<Bell>) -> Result<Option<bool>> {
        self.enter_quietly(|state| {
            if state.is_attended {
                state.is_attended = false;
                return Ok(None);
            }
            state.poll();
            state.is_attended = false;
            state.arm(bell).map(Some)
        })
    }
}

impl State {
    #[cold]
    pub(super) fn wake_sleepers(&mut self) {
        self.sleepers.wake();
    }

    /// Wakes the sleepers if anything has moved since they armed the engine, and gives its pulse.
    fn share_news(&mut self) -> u64 {
        let pulse = self.endpoint.pulse();
        // A short message shows in the pulse only by its ring, and so no longer once arming has parked that.
        let news = (pulse, self.endpoint.counted(Counter::Receive).successes);
        if std::mem::replace(&mut self.news_at_arming, news) != news {
            self.sleepers.wake();
        }
        pulse
    }

    fn arm(&mut self, bell: &Arc<Bell>) -> Result<bool> {
        bell.listen_to(self.endpoint.descriptor()?)?;
        let is_idle = self.endpoint.arm_for_work()?;
        self.share_news();
        self.sleepers.add(bell);
        Ok(is_idle)
    }
}
