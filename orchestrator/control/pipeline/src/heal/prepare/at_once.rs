//! Runs jobs side by side, as far as there is room. Results come in the order in which the jobs were
//! given, so no verdict depends on which VM was the faster.

use super::Prepared;
use crate::heal::Step;
use futures_util::future::{join_all, try_join};
use futures_util::stream::{self, LocalBoxStream, StreamExt};

impl Prepared<'_> {
    /// Carries out `jobs` in batches. A batch starts only when one of its results is asked for, and
    /// ends before the first is given. So no VM is left unattended while a result is judged.
    pub fn in_batches<'a, F: Future + 'a>(
        &self,
        jobs: impl Iterator<Item = F> + 'a,
    ) -> LocalBoxStream<'a, F::Output> {
        let batches = stream::iter(jobs).chunks(self.runner.jobs_at_once());
        batches.then(join_all).flat_map(stream::iter).boxed_local()
    }

    /// If `first` fails, `second` is given up. If both fail, the error is that of `first`.
    pub async fn both<A, B>(
        &self,
        first: impl Future<Output = Step<A>>,
        second: impl Future<Output = Step<B>>,
    ) -> Step<(A, B)> {
        if self.runner.jobs_at_once() == 1 {
            return Ok((first.await?, second.await?));
        }
        let (first, second) = try_join(first, async { Ok(second.await) }).await?;
        Ok((first, second?))
    }
}
