//! Taking completions and reading counters, which both have a part in the express path and a part in the table.

use super::Transfers;
use super::operation::Operation;
use crate::{Buffer, Completion, Count, Counter, Queue};

impl<B: Buffer> Transfers<'_, B> {
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<Completion<B>> {
        if !self.operations.has_set_aside()
            && let Some(completion) = self.express.next_completion()
        {
            self.operations.room += 1;
            return Some(completion);
        }
        self.operations.next_completion()
    }

    /// Takes the completions of one queue, or of both, for as long as `take` gives true. The express ones have a loop of
    /// their own, which checks little else.
    #[inline(always)]
    pub fn take_completions(&mut self, queue: Option<Queue>, mut take: impl FnMut(Completion<B>) -> bool) {
        if !self.operations.has_set_aside() {
            while let Some(completion) = self.express.next_completion_if_in(queue) {
                self.operations.room += 1;
                if !take(completion) {
                    return;
                }
            }
        }
        if self.operations.has_completion() || queue.is_some() && self.express.has_completion() {
            while self.next_completion_anyhow(queue).is_some_and(&mut take) {}
        }
    }

    #[inline(never)]
    fn next_completion_anyhow(&mut self, queue: Option<Queue>) -> Option<Completion<B>> {
        match queue {
            Some(queue) => self.next_completion_in(queue),
            None => self.next_completion(),
        }
    }

    /// Completions are sorted only as they are passed over, so a program with one queue pays nothing for two.
    #[inline]
    pub fn next_completion_in(&mut self, queue: Queue) -> Option<Completion<B>> {
        let completion = self.operations.next_set_aside(queue).or_else(|| self.next_express_in(queue));
        completion.or_else(|| self.operations.next_ended_in(queue))
    }

    #[inline]
    fn next_express_in(&mut self, queue: Queue) -> Option<Completion<B>> {
        loop {
            let completion = self.express.next_completion()?;
            if completion.direction.queue() == queue {
                self.operations.room += 1;
                return Some(completion);
            }
            let Completion { direction, peer, label, buffer, token, length, data, .. } = completion;
            let ended = || Operation { length, ..Operation::new(direction, peer, label, buffer, token) };
            let index = self.operations.all.insert_with(ended);
            self.operations.set_data(index, data);
            self.operations.set_aside(index);
            self.operations.completions += 1;
        }
    }

    pub fn hold_notices(&mut self, is_held: bool) {
        self.operations.holds_notices = is_held;
    }

    #[inline(always)]
    pub fn has_completion(&self) -> bool {
        self.express.has_completion() || self.operations.has_completion()
    }

    pub fn count(&self, counter: Counter) -> Count {
        self.operations.counts[counter] + self.express.count(counter)
    }

    pub fn set_count(&mut self, counter: Counter, count: Count) {
        self.operations.counts[counter] = count - self.express.count(counter);
    }

    #[inline(always)]
    pub fn count_success(&mut self, counter: Counter) {
        self.operations.counts[counter].tally(true);
    }
}
