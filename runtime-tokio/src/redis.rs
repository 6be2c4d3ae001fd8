//! Runs the core's Redis commands.

use std::fmt;
use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, Value};
use tokio::sync::Mutex;
use toolgate_host::Error;

/// A Redis server and, between requests, one open connection to it.
#[derive(Clone)]
pub(crate) struct Redis {
    client: Client,
    idle: Arc<Mutex<Option<MultiplexedConnection>>>,
}

impl Redis {
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        let client =
            Client::open(url).map_err(|error| Error::caused("REDIS_URL (--redis-url)", &error))?;
        Ok(Self {
            client,
            idle: Arc::default(),
        })
    }

    /// Only a connection that has just answered is kept, so one that hangs dies with its request.
    pub(crate) async fn run(&self, commands: Vec<Vec<String>>) -> RedisResult<Vec<Vec<String>>> {
        let mut transaction = redis::pipe();
        transaction.atomic();
        for words in commands {
            transaction.add_command(redis::Cmd::new()).arg(words);
        }
        let mut connection = self.connection().await?;
        let replies: Vec<Value> = transaction.query_async(&mut connection).await?;
        *self.idle.lock().await = Some(connection);
        replies.into_iter().map(flatten).collect()
    }

    async fn connection(&self) -> RedisResult<MultiplexedConnection> {
        let idle = self.idle.lock().await.take();
        // The server may have restarted since, and a transaction is not safe to send twice.
        if let Some(mut connection) = idle
            && redis::cmd("PING").exec_async(&mut connection).await.is_ok()
        {
            return Ok(connection);
        }
        // The core times the request out.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        self.client
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }
}

fn flatten(value: Value) -> RedisResult<Vec<String>> {
    let items = match value {
        Value::Nil => Vec::new(),
        Value::Array(items) | Value::Set(items) => items,
        Value::Map(pairs) => pairs.into_iter().flat_map(<[Value; 2]>::from).collect(),
        scalar => return Ok(vec![redis::from_redis_value(scalar)?]),
    };
    Ok(items
        .into_iter()
        .map(flatten)
        .collect::<RedisResult<Vec<_>>>()?
        .concat())
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").finish_non_exhaustive()
    }
}
