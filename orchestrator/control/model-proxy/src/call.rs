//! One request's way to the provider: pace, reserve, send, settle, and try again if that may help.

use super::account::Reservation;
use super::failure::{Failure, MAX_PAUSE, Upstream};
use super::request::Checked;
use super::stream::{Piece, Stream};
use super::{Step, usage};
use bytes::Bytes;
use healhost_domain::budget::Usage;
use healhost_ledger::db::spend::Ending;
use healhost_net::transport::Download;
use hyper::{Request, StatusCode};
use serde_json::Value;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const MAX_ANSWER: usize = 16 << 20;
const MAX_ERROR: usize = 64 << 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

/// Counts requests, so that no minute has more than its share.
pub struct Pace {
    per_minute: usize,
    starts: Mutex<VecDeque<Instant>>,
}

impl Pace {
    pub fn new(per_minute: u32) -> Self {
        Self {
            per_minute: per_minute as usize,
            starts: Mutex::default(),
        }
    }

    async fn admit(&self, now: Instant) -> Result<(), Failure> {
        let mut starts = self.starts.lock().await;
        starts.retain(|start| now < *start + Duration::from_secs(60));
        if starts.len() >= self.per_minute {
            return Err(Failure::Limit(format!(
                "the fixer made over {} model requests in a minute (budget.requests_per_minute)",
                self.per_minute
            )));
        }
        starts.push_back(now);
        Ok(())
    }
}

/// An answer that was not streamed.
pub struct Whole {
    pub value: Value,
    pub text: Vec<u8>,
    pub usage: Option<Usage>,
    /// The heal's tokens after this call.
    pub left: u64,
}

pub enum Answer {
    Whole(Whole),
    /// A stream that has begun well, with its first piece.
    Begun(Box<(Stream, Piece, Reservation)>),
}

enum Received {
    Whole(Value, Vec<u8>),
    Begun(Box<(Stream, Piece)>),
}

pub async fn make(step: &Step, checked: &Checked) -> Result<Answer, Failure> {
    step.pace.admit(Instant::now()).await?;
    let (mut attempt, mut is_charged) = (1, false);
    loop {
        let mut failure = match try_once(step, checked, attempt).await {
            Err(Failure::Upstream(failure)) => failure,
            other => return other,
        };
        let backoff = (FIRST_BACKOFF * (1 << (attempt - 1))).min(MAX_PAUSE);
        let pause = failure
            .retry_after_secs
            .map_or(backoff, Duration::from_secs);
        is_charged |= !failure.is_free;
        if !failure.is_worth_retrying() || attempt > step.backend.config.retries {
            failure.is_final = is_charged;
            return Err(Failure::Upstream(failure));
        }
        // The budget or the step may end before the next attempt does.
        step.report
            .call_ended(Some(Failure::Upstream(failure).trouble()));
        sleep(pause).await;
        attempt += 1;
    }
}

async fn try_once(step: &Step, checked: &Checked, attempt: u32) -> Result<Answer, Failure> {
    let backend = &step.backend;
    let mut reservation = step
        .account
        .reserve(checked.demand, attempt, backend.timeout())
        .await?;
    let request = backend.address(checked, reservation.cap);
    let request = request.map_err(|error| Failure::Host(error.to_string()))?;
    match exchange(step, checked, request, &mut reservation).await {
        Ok(Received::Begun(begun)) => {
            step.report.call_ended(None);
            Ok(Answer::Begun(Box::new((begun.0, begun.1, reservation))))
        }
        Ok(Received::Whole(value, text)) => {
            let usage = usage::read(backend.dialect(), &value["usage"]);
            let left = reservation.end(settlement(usage)).await.unwrap_or(0);
            step.report.call_ended(None);
            Ok(Answer::Whole(Whole {
                value,
                text,
                usage,
                left,
            }))
        }
        Err(failure) => {
            let ending = if failure.is_free {
                Ending::Released
            } else {
                Ending::Kept
            };
            reservation.end(ending(failure.summary())).await;
            Err(Failure::Upstream(failure))
        }
    }
}

pub fn settlement(usage: Option<Usage>) -> Ending {
    usage.map_or_else(
        || Ending::Kept("the provider reported no usage".into()),
        Ending::Settled,
    )
}

async fn exchange(
    step: &Step,
    checked: &Checked,
    request: Request<Bytes>,
    reservation: &mut Reservation,
) -> Result<Received, Upstream> {
    let backend = &step.backend;
    let authority = &backend.transport.endpoint.authority;
    let patience = Duration::from_secs(backend.config.connect_timeout);
    let connection = timeout(patience, backend.transport.connect())
        .await
        .map_err(|_| Upstream::timed_out(backend.role, "connect_timeout").free())?
        .map_err(|cause| {
            Upstream::broken(format!("cannot connect to {authority}: {cause}")).free()
        })?;
    if !step.is_live() {
        return Err(Upstream::broken("the step is over").free());
    }
    reservation.is_sent = true;
    let deadline = Instant::now() + backend.timeout();
    let receive = async {
        let sent = connection.send(request).await;
        let (head, download) =
            sent.map_err(|cause| Upstream::broken(format!("it gave no answer: {cause}")))?;
        if head.status != StatusCode::OK {
            let body = timeout(patience, download.whole(MAX_ERROR)).await;
            let body = body.ok().and_then(Result::ok).unwrap_or_default();
            return Err(Upstream::answered(&head, body, &backend.scrubber));
        } else if !checked.is_streamed {
            return receive_whole(step, download).await;
        }
        // Until the guest has seen something, a failure can still be retried.
        let mut stream = Stream::new(backend.clone(), download, checked.wants_usage, deadline);
        match stream.next().await {
            Piece::Failed(failure, _) => Err(failure),
            first => Ok(Received::Begun(Box::new((stream, first)))),
        }
    };
    let received = timeout_at(deadline, receive).await;
    received.unwrap_or_else(|_| Err(Upstream::timed_out(backend.role, "timeout")))
}

async fn receive_whole(step: &Step, download: Download) -> Result<Received, Upstream> {
    let text = download.whole(MAX_ANSWER).await.map_err(Upstream::broken)?;
    match step.backend.scrubber.json(text) {
        Ok((value, _)) if !value["error"].is_null() => Err(Upstream::reported(&value)),
        Ok((value, text)) if value.is_object() => Ok(Received::Whole(value, text)),
        _ => Err(Upstream::broken("its answer is not a JSON object")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_counts_towards_the_rate_for_one_minute() {
        let (pace, began) = (Pace::new(2), Instant::now());
        for (second, is_admitted) in [(0, true), (30, true), (59, false), (60, true), (89, false)] {
            let answer = pace.admit(began + Duration::from_secs(second)).await;
            assert_eq!(answer.is_ok(), is_admitted, "{second}");
        }
    }
}
