//! Gathers the same call from several jobs into one call for the batch.
//!
//! Each job runs as a task of its own, and joins a batch where it would call DuckDB or Postgres. A batch starts when it
//! is full, when no other job is still working towards it, or after a short wait. So a slow job is left behind, and a
//! lone job does not wait. If a batch fails, each of its jobs is tried alone, so only the one at fault gets the error.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use tokio::sync::{mpsc, oneshot, watch};

/// A job waits for others to join its batch for as long as it has itself run, within these limits. On slow storage the
/// jobs of one claim drift further apart, and would otherwise make many small batches.
const MIN_WAIT: Duration = Duration::from_millis(20);
const MAX_WAIT: Duration = Duration::from_millis(150);
/// A job that has run for this long is no longer waited for.
const LONG_JOB: Duration = Duration::from_secs(1);

/// The least that [`Batches::enough_jobs`] asks for.
const ENOUGH_JOBS: usize = 16;

tokio::task_local!(static JOB: Arc<Job>);

/// The batches of one worker.
#[derive(Clone)]
pub struct Batches {
    /// The most jobs in a batch.
    size: usize,
    running: Arc<AtomicUsize>,
    /// How many of those are working.
    working: watch::Sender<isize>,
}

/// Counts a job as running until it is dropped.
pub struct RunningJob(Arc<Job>);

struct Job {
    batches: Batches,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Working,
    /// It is in a batch, or waits for something else, so no batch waits for it.
    Idle,
    /// It has ended or proved long, and is never counted again.
    Uncounted,
}

/// One kind of call that is made for a batch at a time.
pub struct BatchedCall<In, Out> {
    requests: mpsc::UnboundedSender<Request<In, Out>>,
}

struct Request<In, Out> {
    input: In,
    reply: Reply<Out>,
}

struct Reply<Out> {
    job: Arc<Job>,
    sender: oneshot::Sender<Result<Out>>,
}

/// Runs a wait of the current job, during which no batch waits for that job.
pub async fn while_idle<T>(wait: impl Future<Output = T>) -> T {
    _ = JOB.try_with(|job| job.set(State::Idle));
    let output = wait.await;
    _ = JOB.try_with(|job| job.set(State::Working));
    output
}

impl Batches {
    pub fn new(size: usize) -> Batches {
        Batches { size, running: Arc::default(), working: watch::Sender::new(0) }
    }

    pub fn start_job(&self) -> RunningJob {
        self.running.fetch_add(1, Relaxed);
        self.add_working(1);
        RunningJob(Job { batches: self.clone(), started: Instant::now(), state: State::Working.into() }.into())
    }

    /// Starts gathering batches for `call`, which returns one output for each input, in order.
    pub fn call<In, Out, F>(&self, call: impl Fn(Vec<In>) -> F + Send + Sync + 'static) -> BatchedCall<In, Out>
    where
        In: Clone + Send + 'static,
        Out: Send + 'static,
        F: Future<Output = Result<Vec<Out>>> + Send + 'static,
    {
        let (requests, mut received) = mpsc::unbounded_channel();
        let (batches, call) = (self.clone(), Arc::new(call));
        tokio::spawn(async move {
            while let Some(batch) = batches.gather(&mut received).await {
                tokio::spawn(Batches::run(call.clone(), batch));
            }
        });
        BatchedCall { requests }
    }

    fn add_working(&self, jobs: isize) {
        self.working.send_if_modified(|working| {
            *working += jobs;
            *working <= 0
        });
    }

    /// How many jobs a batch waits for. If all the running jobs would fit in one, it takes half, so that the other half
    /// works meanwhile.
    fn enough_jobs(&self) -> usize {
        let running = self.running.load(Relaxed);
        if running > self.size { self.size } else { (running / 2).max(ENOUGH_JOBS).min(self.size) }
    }

    async fn gather<In, Out>(
        &self,
        received: &mut mpsc::UnboundedReceiver<Request<In, Out>>,
    ) -> Option<Vec<Request<In, Out>>> {
        let mut batch = vec![received.recv().await?];
        let wait = batch[0].reply.job.started.elapsed().clamp(MIN_WAIT, MAX_WAIT);
        let (mut working, mut deadline) = (self.working.subscribe(), std::pin::pin!(tokio::time::sleep(wait)));
        while batch.len() < self.enough_jobs() {
            tokio::select! {
                Some(request) = received.recv() => batch.push(request),
                _ = working.wait_for(|working| *working <= 0) => break,
                () = &mut deadline => break,
            }
        }
        let room = self.size - batch.len();
        batch.extend(std::iter::from_fn(|| received.try_recv().ok()).take(room));
        Some(batch)
    }

    async fn run<In, Out, F>(call: Arc<impl Fn(Vec<In>) -> F>, batch: Vec<Request<In, Out>>)
    where
        In: Clone,
        Out: Send + 'static,
        F: Future<Output = Result<Vec<Out>>> + Send + 'static,
    {
        let (inputs, replies): (Vec<In>, Vec<_>) = batch.into_iter().map(|it| (it.input, it.reply)).unzip();
        match call_for(&*call, inputs.clone()).await {
            Ok(outputs) => {
                // Counted before any of them runs, so that the first to reach its next call waits for the others.
                replies.iter().for_each(|reply| reply.job.set(State::Working));
                replies.into_iter().zip(outputs).for_each(|(reply, output)| reply.send(Ok(output)));
            }
            Err(error) if inputs.len() == 1 => {
                replies.into_iter().zip([error]).for_each(|(reply, error)| reply.send(Err(error)))
            }
            Err(error) => {
                tracing::info!("a batch of {} failed, so each job is tried alone: {error:#}", inputs.len());
                let alone = inputs.into_iter().zip(replies).map(|(input, reply)| {
                    let calling = call_for(&*call, vec![input]);
                    async move { reply.send(calling.await.map(|mut outputs| outputs.remove(0))) }
                });
                join_all(alone.collect::<Vec<_>>()).await;
            }
        }
    }
}

/// Makes a call as a task of its own, so that a panic is an error like any other.
fn call_for<In, Out, F, Call>(
    call: &Call,
    inputs: Vec<In>,
) -> impl Future<Output = Result<Vec<Out>>> + use<In, Out, F, Call>
where
    Call: Fn(Vec<In>) -> F,
    Out: Send + 'static,
    F: Future<Output = Result<Vec<Out>>> + Send + 'static,
{
    let (count, task) = (inputs.len(), tokio::spawn(call(inputs)));
    async move {
        let outputs = task.await.context("internal error")??;
        ensure!(outputs.len() == count, "internal error: {} answers for a batch of {count}", outputs.len());
        Ok(outputs)
    }
}

impl<In, Out> BatchedCall<In, Out> {
    /// Adds the current job's input to the next batch, and returns its output. The call may still be made if this is dropped.
    pub async fn join(&self, input: In) -> Result<Out> {
        let (job, (sender, answer)) = (JOB.try_with(Arc::clone).context("internal error")?, oneshot::channel());
        {
            // Under the lock, so that the job is idle only once its request can be seen, and before it is answered.
            let mut state = job.lock();
            let request = Request { input, reply: Reply { job: job.clone(), sender } };
            self.requests.send(request).map_err(|_| anyhow!("the worker is stopping"))?;
            job.change(&mut state, State::Idle);
        }
        answer.await.context("the worker is stopping")?
    }
}

impl RunningJob {
    /// Runs the job, which stops counting once it has proved to be a long one.
    pub async fn run<T>(self, job: impl Future<Output = T>) -> T {
        let mut job = std::pin::pin!(JOB.scope(self.0.clone(), job));
        if let Ok(output) = tokio::time::timeout(LONG_JOB, &mut job).await {
            return output;
        }
        drop(self);
        job.await
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.0.batches.running.fetch_sub(1, Relaxed);
        self.0.set(State::Uncounted);
    }
}

impl Job {
    fn set(&self, next: State) {
        self.change(&mut self.lock(), next);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, state: &mut State, next: State) {
        if *state != State::Uncounted && *state != next {
            self.batches.add_working(isize::from(next == State::Working) - isize::from(*state == State::Working));
            *state = next;
        }
    }
}

impl<Out> Reply<Out> {
    fn send(self, result: Result<Out>) {
        self.job.set(State::Working);
        _ = self.sender.send(result);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    type Seen = Mutex<Vec<Vec<i32>>>;

    /// A call that doubles its inputs, fails on 13, panics on 14, and records each batch.
    fn doubling(batches: &Batches) -> (BatchedCall<i32, i32>, Arc<Seen>) {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        let call = batches.call(move |inputs: Vec<i32>| {
            record.lock().unwrap().push(inputs.clone());
            async move {
                ensure!(!inputs.contains(&13), "unlucky");
                assert!(!inputs.contains(&14));
                Ok(inputs.iter().map(|input| 2 * input).collect())
            }
        });
        (call, seen)
    }

    #[tokio::test]
    async fn jobs_share_calls_up_to_the_size_of_a_batch() {
        let batches = Batches::new(3);
        let (call, seen) = doubling(&batches);
        let outputs = join_all((1..=5).map(|input| batches.start_job().run(call.join(input)))).await;
        assert_eq!(outputs.into_iter().collect::<Result<Vec<_>>>().unwrap(), [2, 4, 6, 8, 10]);
        assert_eq!(*seen.lock().unwrap(), [vec![1, 2, 3], vec![4, 5]]);
    }

    #[tokio::test]
    async fn a_job_that_never_arrives_holds_up_no_other() {
        let batches = Batches::new(3);
        let ((call, _), _absent) = (doubling(&batches), batches.start_job());
        assert_eq!(batches.start_job().run(call.join(4)).await.unwrap(), 8);
    }

    #[tokio::test]
    async fn only_the_job_at_fault_gets_an_error_or_a_panic() {
        let batches = Batches::new(4);
        let ((call, _), jobs) = (doubling(&batches), [12, 13, 14, 15].map(|input| (batches.start_job(), input)));
        let outputs = join_all(jobs.iter().map(|(job, input)| JOB.scope(job.0.clone(), call.join(*input)))).await;
        let outputs: Vec<_> = outputs.into_iter().map(|output| output.map_err(|error| error.to_string())).collect();
        assert_eq!(outputs, [Ok(24), Err("unlucky".into()), Err("internal error".into()), Ok(30)]);
        assert_eq!(*batches.working.borrow(), 4);
    }

    #[tokio::test]
    async fn a_job_that_proves_long_while_it_is_idle_is_taken_from_the_count_once() {
        let batches = Batches::new(4);
        let (_other, long, (sender, receiver)) = (batches.start_job(), batches.start_job(), oneshot::channel());
        let mut waiting = std::pin::pin!(JOB.scope(long.0.clone(), while_idle(receiver)));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(long);
        assert_eq!(*batches.working.borrow(), 1);
        sender.send(()).unwrap();
        waiting.await.unwrap();
        assert_eq!(*batches.working.borrow(), 1);
    }
}
