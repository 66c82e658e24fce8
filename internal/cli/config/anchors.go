package config

import (
	"slices"

	"gopkg.in/yaml.v3"
)

// withoutAnchors returns a copy of a node in which aliases and merges are written
// out, which Benthos's walker needs. Decoding would do that too, but would turn
// a name such as 007 into the number 7.
func withoutAnchors(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return withoutAnchors(node.Alias)
	}
	plain := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value}
	for _, child := range node.Content {
		plain.Content = append(plain.Content, withoutAnchors(child))
	}
	if plain.Kind == yaml.MappingNode {
		plain.Content = withMerges(plain.Content)
	}
	return plain
}

// withMerges takes a mapping's keys and values. Its own come first, and then those of each `<<` that it lacks.
func withMerges(content []*yaml.Node) (merged []*yaml.Node) {
	var sources []*yaml.Node
	for pair := range slices.Chunk(content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Tag != "!!merge":
			merged = append(merged, key, value)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		for pair := range slices.Chunk(source.Content, 2) {
			if !hasKey(merged, pair[0].Value) {
				merged = append(merged, pair...)
			}
		}
	}
	return merged
}

func hasKey(content []*yaml.Node, key string) bool {
	for pair := range slices.Chunk(content, 2) {
		if pair[0].Value == key {
			return true
		}
	}
	return false
}
