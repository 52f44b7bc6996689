//! Counts a worker's running jobs, and works out how many more it may claim.
//!
//! `--concurrency` limits all jobs. Each also needs one of a smaller number of permits, since it may take much memory.
//! A scan gives its permit back once its table is loaded and proves small. So small tables make large batches, and large
//! ones do not fill the memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::db::api::queue::{Job, Room};
use crate::record::JobKind;

pub struct Slots {
    /// The most jobs at a time.
    all: usize,
    /// The number of permits.
    large: usize,
    /// How many slots and permits background work leaves free, so that Scan-now waits for no job to end.
    reserved: usize,
    /// The most file groups of rewrites. A group that waited here for its turn could be running on another worker.
    groups: usize,
    taken: watch::Sender<Taken>,
    permits: Arc<Semaphore>,
    /// A background job takes one of these first.
    background_permits: Arc<Semaphore>,
}

#[derive(Default)]
struct Taken {
    loading: usize,
    small: usize,
    large: usize,
    groups: usize,
    /// The jobs that are neither background work nor small.
    urgent: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Size {
    /// A scan that has yet to load its table.
    Loading,
    Small,
    Large,
}

/// One job's slot, which is freed when this is dropped.
pub struct Slot {
    slots: Arc<Slots>,
    is_group: bool,
    is_background: bool,
    state: Mutex<(Size, Vec<OwnedSemaphorePermit>)>,
}

impl Slots {
    pub fn new(concurrency: usize, large: usize, groups: usize) -> Arc<Slots> {
        let large = large.min(concurrency);
        let reserved = large / 16;
        let (permits, background_permits) = (Semaphore::new(large).into(), Semaphore::new(large - reserved).into());
        let taken = watch::Sender::default();
        Arc::new(Slots { all: concurrency, large, reserved, groups, taken, permits, background_permits })
    }

    /// The most jobs in a claim or a batch. With two batches, the worker reads for one while Postgres stores the other.
    pub fn batch_size(&self) -> usize {
        self.all.div_ceil(2)
    }

    pub fn take(self: &Arc<Self>, job: &Job, is_background: bool) -> Slot {
        let size = if job.kind == JobKind::Scan { Size::Loading } else { Size::Large };
        let is_group = job.group_number.is_some();
        let slot = Slot { slots: self.clone(), is_group, is_background, state: (size, Vec::new()).into() };
        self.taken.send_modify(|taken| slot.count(taken, size, 1));
        slot
    }

    /// Returns the room for one claim.
    pub fn room(&self) -> Room {
        self.room_beside(&self.taken.borrow())
    }

    /// Waits until there is more room than `before`.
    pub async fn more_room_than(&self, before: Room) {
        let has_more = |room: Room| room.jobs > before.jobs || room.background_jobs > before.background_jobs;
        _ = self.taken.subscribe().wait_for(|taken| has_more(self.room_beside(taken))).await;
    }

    /// Waits until there is room for three quarters of the largest claim.
    pub async fn room_for_a_batch(&self) {
        let largest = self.room_beside(&Taken::default()).jobs;
        _ = self.taken.subscribe().wait_for(|taken| 4 * self.room_beside(taken).jobs >= 3 * largest).await;
    }

    /// Two jobs may be claimed for each permit that no large job holds, so that loading goes on during the next claim.
    fn room_beside(&self, taken: &Taken) -> Room {
        let (free, batch) = (self.all - taken.loading - taken.small - taken.large, self.batch_size());
        let for_permits = |permits: usize| (2 * permits.saturating_sub(taken.large)).saturating_sub(taken.loading);
        let jobs = for_permits(self.large).max(self.reserved.saturating_sub(taken.urgent));
        let background_jobs = for_permits(self.large - self.reserved).min(free.saturating_sub(self.reserved));
        Room {
            jobs: jobs.min(free).min(batch) as i32,
            background_jobs: background_jobs.min(batch - self.reserved / 2) as i32,
            takes_groups: taken.groups < self.groups,
        }
    }
}

impl Slot {
    /// Waits until the job may start.
    pub async fn acquire_permit(&self) -> Result<()> {
        let Slots { permits, background_permits, .. } = &*self.slots;
        for semaphore in self.is_background.then_some(background_permits).into_iter().chain([permits]) {
            let permit = semaphore.clone().acquire_owned().await?;
            self.state().1.push(permit);
        }
        Ok(())
    }

    /// Records that a scan has loaded its table.
    pub fn set_loaded(&self, is_small: bool) {
        let (size, permits) = &mut *self.state();
        let before = std::mem::replace(size, if is_small { Size::Small } else { Size::Large });
        if is_small {
            permits.clear();
        }
        self.slots.taken.send_modify(|taken| {
            self.count(taken, before, -1);
            self.count(taken, *size, 1);
        });
    }

    /// Takes a permit again, for a scan that needs more memory than its table's metadata suggested.
    pub async fn become_large(&self) -> Result<()> {
        if self.state().0 != Size::Small {
            return Ok(());
        }
        self.set_loaded(false);
        self.acquire_permit().await
    }

    fn state(&self) -> MutexGuard<'_, (Size, Vec<OwnedSemaphorePermit>)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds this job to the counts, or with a `change` of -1 takes it out.
    fn count(&self, taken: &mut Taken, size: Size, change: isize) {
        let counts = [
            (&mut taken.loading, size == Size::Loading),
            (&mut taken.small, size == Size::Small),
            (&mut taken.large, size == Size::Large),
            (&mut taken.groups, self.is_group),
            (&mut taken.urgent, !self.is_background && size != Size::Small),
        ];
        for (count, _) in counts.into_iter().filter(|(_, applies)| *applies) {
            *count = count.saturating_add_signed(change);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let size = self.state().0;
        self.slots.taken.send_modify(|taken| self.count(taken, size, -1));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Claims scans until there is no room. Returns those that have loaded their tables, and those that wait for a permit.
    fn fill(slots: &Arc<Slots>, is_background: bool, are_small: bool) -> (Vec<Slot>, Vec<Slot>) {
        let scan = Job { job_id: 1, attempt: 1, kind: JobKind::Scan, group_number: None, table: None };
        let mut claimed = (Vec::new(), Vec::new());
        while let jobs @ 1.. = if is_background { slots.room().background_jobs } else { slots.room().jobs } {
            for slot in Vec::from_iter((0..jobs).map(|_| slots.take(&scan, is_background))) {
                if slot.acquire_permit().now_or_never().is_some() {
                    slot.set_loaded(are_small);
                    claimed.0.push(slot);
                } else {
                    claimed.1.push(slot);
                }
            }
        }
        claimed
    }

    fn counts((loaded, waiting): &(Vec<Slot>, Vec<Slot>)) -> (usize, usize) {
        (loaded.len(), waiting.len())
    }

    #[test]
    fn only_small_tables_fill_every_slot() {
        for (concurrency, large) in [(128, (32, 32)), (1024, (32, 32)), (32, (32, 0)), (8, (8, 0)), (1, (1, 0))] {
            let slots = Slots::new(concurrency, 32, 2);
            assert_eq!(counts(&fill(&slots, false, true)), (concurrency, 0));
            assert_eq!(counts(&fill(&slots, false, false)), large);
        }
    }

    #[test]
    fn scans_that_prove_large_wait_for_permits_and_leave_room_for_scan_now() {
        let slots = Slots::new(128, 32, 2);
        let (running, _) = fill(&slots, true, true);
        assert_eq!(running.iter().filter_map(|slot| slot.become_large().now_or_never()).count(), 30);
        assert_eq!(counts(&fill(&slots, false, false)), (2, 0));
    }

    #[test]
    fn scan_now_starts_at_once_behind_any_background_work() {
        for (are_small, background) in [(true, (126, 0)), (false, (30, 30))] {
            let slots = Slots::new(128, 32, 2);
            let running = fill(&slots, true, are_small);
            assert_eq!(counts(&running), background);
            assert_eq!(counts(&fill(&slots, false, false)), (2, 0));
        }
    }
}
