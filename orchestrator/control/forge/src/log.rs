//! A job's log, streamed. GitHub redirects to a store, whose link is all the authority it needs.

use super::api::{BACKOFF, Call};
use super::wire::{Answer, Wire, within};
use super::{Forge, ForgeError, Result, names};
use healhost_net::transport::Endpoint;
use hyper::Request;

const MAX_BYTES: usize = 1 << 30;
/// How many timeouts a whole log may take.
const TIMEOUTS: u32 = 20;

impl Forge {
    /// Gives `sink` the log's first GiB, or returns false if the forge no longer has it. After an
    /// error, `sink` may have had a part.
    pub async fn log(&self, repo: &str, job: u64, sink: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let path = format!("/actions/jobs/{job}/logs");
        let call = Call::get(repo, &path, format!("read the log of job {job}"))?;
        let answer = match self.send(&call, None).await {
            Ok(answer) if answer.status == 302 => self.follow(&call, &answer).await?,
            Ok(answer) if answer.status == 200 => Some(answer),
            Ok(answer) => {
                return Err(call.unavailable(format!("the forge answered {}", answer.status)));
            }
            Err(problem) => match problem.status {
                Some(410) => None,
                Some(404) if self.is_gitea() => None,
                _ => return Err(problem.error),
            },
        };
        let Some(mut answer) = answer else {
            return Ok(false);
        };
        let copy = async {
            let mut room = MAX_BYTES;
            while room > 0
                && let Some(mut chunk) = within(self.patience(), answer.chunk()).await?
            {
                chunk.truncate(room);
                room -= chunk.len();
                sink(&chunk);
            }
            Ok(true)
        };
        let copied = within(self.patience() * TIMEOUTS, copy).await;
        copied.map_err(|why| call.unavailable(why))
    }

    /// Errors do not quote the link, which is signed.
    async fn follow(&self, call: &Call<'_>, redirect: &Answer) -> Result<Option<Answer>> {
        let link = redirect.header("location").and_then(names::split_origin);
        let link = link.and_then(|(origin, target)| Some((Endpoint::parse(origin).ok()?, target)));
        let (store, target) = link.ok_or_else(|| call.unavailable("its link is malformed"))?;
        if !may_follow(self.wire.endpoint(), &store) {
            return Err(call.refused("its link leads to another server, without TLS"));
        }
        let wire = Wire::new(store, &self.config).map_err(|why| call.refused(why))?;
        let failed = |why: String| -> ForgeError {
            call.unavailable(format_args!("{}: {why}", wire.endpoint().authority))
        };
        let mut pauses = BACKOFF.into_iter();
        loop {
            let exchange = wire.send(|| Request::get(target), None, None);
            let why = match within(self.patience(), exchange).await {
                Ok(answer) => match answer.status {
                    200 => return Ok(Some(answer)),
                    404 | 410 => return Ok(None),
                    status @ 500.. => format!("it answered {status}"),
                    status => return Err(failed(format!("it answered {status}"))),
                },
                Err(why) => why,
            };
            tokio::time::sleep(pauses.next().ok_or_else(|| failed(why))?).await;
        }
    }
}

/// A server with no certificate may be anything that this host can reach, such as a metadata
/// service, and what it says would end up in a pull request.
fn may_follow(api: &Endpoint, store: &Endpoint) -> bool {
    let is_same_host = store.host == api.host || (store.is_loopback() && api.is_loopback());
    store.is_tls || (!api.is_tls && is_same_host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_without_tls_stays_on_a_forge_without_tls() {
        for (api, store, expected) in [
            ("https://git.invalid", "https://store.invalid", true),
            ("http://git.invalid", "http://git.invalid:9000", true),
            ("https://git.invalid", "http://git.invalid", false),
            ("http://git.invalid", "http://store.invalid", false),
            ("http://git.invalid", "http://localhost", false),
        ] {
            let [api, link] = [api, store].map(|url| Endpoint::parse(url).unwrap());
            assert_eq!(may_follow(&api, &link), expected, "{store}");
        }
    }
}
