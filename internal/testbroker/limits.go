package testbroker

import (
	"regexp"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxCommitMetadata is Kafka's default offset.metadata.max.bytes. Despite the name,
// Kafka compares it with the length of a Java string.
const maxCommitMetadata = 4096

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// kafkaLimits refuses what Kafka refuses and kfake would accept.
// A fault fails the whole request, where Kafka fails only the offending part.
func kafkaLimits() []kfake.Fault {
	return []kfake.Fault{
		{
			Keys:  []kmsg.Key{kmsg.OffsetCommit, kmsg.TxnOffsetCommit},
			When:  func(r kmsg.Request) bool { return slices.ContainsFunc(commitMetadata(r), tooLong) },
			Err:   kerr.OffsetMetadataTooLarge,
			Count: -1,
		},
		{
			Keys:  []kmsg.Key{kmsg.CreateTopics},
			When:  createsIllegalTopic,
			Err:   kerr.InvalidTopicException,
			Count: -1,
		},
	}
}

func commitMetadata(request kmsg.Request) []*string {
	var all []*string
	switch r := request.(type) {
	case *kmsg.OffsetCommitRequest:
		for _, topic := range r.Topics {
			for _, partition := range topic.Partitions {
				all = append(all, partition.Metadata)
			}
		}
	case *kmsg.TxnOffsetCommitRequest:
		for _, topic := range r.Topics {
			for _, partition := range topic.Partitions {
				all = append(all, partition.Metadata)
			}
		}
	}
	return all
}

func tooLong(metadata *string) bool {
	return metadata != nil && len(utf16.Encode([]rune(*metadata))) > maxCommitMetadata
}

func createsIllegalTopic(request kmsg.Request) bool {
	r, ok := request.(*kmsg.CreateTopicsRequest)
	return ok && slices.ContainsFunc(r.Topics, func(t kmsg.CreateTopicsRequestTopic) bool {
		return !legalTopic.MatchString(t.Topic) || t.Topic == "." || t.Topic == ".."
	})
}
