//! Shares the listener's places, so that slow clients cannot keep the others out.

use healhost_net::exchange::READ_TIME;
use healhost_net::listener;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout_at};

/// How long a client keeps its place unproven while another waits for one.
const GRACE: Duration = Duration::from_millis(750);

/// One connection.
#[derive(Clone)]
pub struct Visit {
    pub start: Instant,
    is_believed: Arc<AtomicBool>,
}

struct Place {
    visit: Visit,
    network: IpAddr,
    task: AbortHandle,
}

impl Visit {
    pub fn read_by(&self) -> Instant {
        self.start + READ_TIME
    }

    /// Its whole request has come, with proof. It now waits for the host, and keeps its place.
    pub fn believe(&self) {
        self.is_believed.store(true, Ordering::Relaxed);
    }

    fn is_believed(&self) -> bool {
        self.is_believed.load(Ordering::Relaxed)
    }
}

/// Serves at most `max` connections at once. They all end when this is dropped.
pub async fn admit<F>(listener: TcpListener, max: usize, serve: impl Fn(TcpStream, Visit) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let (mut tasks, mut places) = (JoinSet::new(), Vec::<Place>::new());
    loop {
        let (socket, peer) = listener::next(&listener).await;
        loop {
            while tasks.try_join_next().is_some() {}
            places.retain(|place| !place.task.is_finished() && !place.visit.is_believed());
            if tasks.len() < max {
                break;
            }
            let Some(place) = first_to_go(&places) else {
                tasks.join_next().await;
                continue;
            };
            let freed = timeout_at(place.visit.start + GRACE, tasks.join_next()).await;
            if freed.is_err() && !place.visit.is_believed() {
                place.task.abort();
                tasks.join_next().await;
            }
        }
        let visit = Visit {
            start: Instant::now(),
            is_believed: Arc::default(),
        };
        places.push(Place {
            task: tasks.spawn(serve(socket, visit.clone())),
            network: network(peer.ip()),
            visit,
        });
    }
}

/// The oldest from the network that holds the most, so that a crowd displaces only its own.
fn first_to_go(oldest_first: &[Place]) -> Option<&Place> {
    let mut held = HashMap::<_, usize>::new();
    for place in oldest_first {
        *held.entry(place.network).or_default() += 1;
    }
    (oldest_first.iter().rev()).max_by_key(|place| held[&place.network])
}

/// One IPv6 host has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}
