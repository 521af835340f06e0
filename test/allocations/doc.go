// Package allocations pins how often eddy allocates for each Kafka record.
package allocations
