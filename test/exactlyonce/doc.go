// Package exactlyonce tests transactional pipelines from source to sink.
package exactlyonce
