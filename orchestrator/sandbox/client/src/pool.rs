//! Clones of one baseline that are restored before they are needed.
//!
//! A VM leaves the pool once, and nothing puts one back.

use crate::{Baseline, Vm};
use healhost_base::{Error, Result};
use healhost_protocol::Exec;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

/// Dropping it ends the VMs that nobody took.
#[derive(Debug)]
pub struct Pool {
    orders: Mutex<VecDeque<Order>>,
    baseline: Arc<Baseline>,
}

/// One VM, which a thread of its own restores, since much of that work blocks.
#[derive(Debug)]
struct Order {
    thread: Option<JoinHandle<Result<Vm>>>,
    /// Dropping it withdraws the order.
    wanted: Option<oneshot::Sender<()>>,
    /// Its sender is dropped when the thread's work is over.
    done: watch::Receiver<()>,
}

impl Pool {
    pub fn new(baseline: Arc<Baseline>) -> Self {
        Self {
            orders: Mutex::default(),
            baseline,
        }
    }

    /// Starts to restore one more VM. It then runs `warm_up`, so that its first real command finds
    /// its pages in place. That command must be the caller's own, never the guest's.
    pub fn order(&self, id: String, warm_up: Exec) {
        let baseline = self.baseline.clone();
        let runtime = Handle::current();
        let (wanted, withdrawn) = oneshot::channel();
        let (working, done) = watch::channel(());
        let work = move || {
            let _working = working;
            let restore = async {
                let mut vm = baseline.restore_unreported(&id).await?;
                vm.warm_up(warm_up).await?;
                vm.refresh().await.and(Ok(vm))
            };
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = withdrawn => Err(lost()),
                    restored = restore => restored,
                }
            })
        };
        let thread = std::thread::Builder::new().name("pool".into()).spawn(work);
        self.orders().push_back(Order {
            thread: thread.ok(),
            wanted: Some(wanted),
            done,
        });
    }

    /// How many VMs are ready or on order.
    pub fn depth(&self) -> usize {
        self.orders().len()
    }

    /// Waits until each VM on order is ready, or has failed.
    pub async fn filled(&self) {
        let all: Vec<_> = self.orders().iter().map(|it| it.done.clone()).collect();
        for mut done in all {
            let _over = done.changed().await;
        }
    }

    /// The VM that was ordered first, when it is ready, unless none is on order. It is an error if
    /// that VM failed to start, or has died since.
    pub async fn take(&self) -> Option<Result<Vm>> {
        let mut order = self.orders().pop_front()?;
        let _over = order.done.changed().await;
        Some(match order.finish() {
            Ok(mut vm) => vm.refresh().await.and(Ok(vm)),
            failed => failed,
        })
    }

    fn orders(&self) -> MutexGuard<'_, VecDeque<Order>> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Order {
    fn finish(&mut self) -> Result<Vm> {
        self.wanted = None;
        (self.thread.take().ok_or_else(lost)?.join()).map_err(|_| lost())?
    }
}

fn lost() -> Error {
    Error::Internal("the pool lost the thread that was to restore a VM".into())
}

impl Drop for Order {
    fn drop(&mut self) {
        drop(self.finish());
    }
}
