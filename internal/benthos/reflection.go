package benthos

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// This file is all of our reflection on Benthos. A plugin is not told which
// stream it is in, which output resources exist, or whether its stream has a
// buffer, and exactly-once delivery depends on all three. Nor can it ask for
// the messages that a processor failed on, or give a message both of its forms.

// manager is Benthos's internal manager of one component.
type manager struct{ value reflect.Value }

// internals is what we need to know of a component's place in Benthos.
type internals struct {
	manager manager
	// stream is empty outside streams mode.
	stream string
	// path is the component's place in the config, such as ["input"].
	path []string
}

// isStreamsInput is false for an input inside another, and for a resource.
func (place internals) isStreamsInput() bool { return slices.Equal(place.path, []string{"input"}) }

func inspect(res *service.Resources) (found internals, err error) {
	found.manager, err = managerOf(res)
	if err != nil {
		return found, err
	}
	found.stream, err = found.manager.stream()
	if err != nil {
		return found, err
	}
	located, ok := found.manager.value.Interface().(interface{ Path() []string })
	if !ok {
		return found, lacks("the method Path")
	}
	found.path = located.Path()
	return found, nil
}

func lacks(what string) error {
	return fault.Lacking.Of(fmt.Errorf("this version of Benthos lacks %s, without which varve cannot deliver each change exactly once. "+
		"Build with the version of github.com/redpanda-data/benthos/v4 that varve's go.mod names", what))
}

func managerOf(res *service.Resources) (manager, error) {
	unwrap, err := method(reflect.ValueOf(res.XUnwrapper()), "Unwrap", 0, 1)
	if err != nil {
		return manager{}, err
	}
	return manager{unwrap.Call(nil)[0]}, nil
}

// method finds a method that takes and returns so many values.
func method(of reflect.Value, name string, in, out int) (reflect.Value, error) {
	found := of.MethodByName(name)
	if !found.IsValid() || found.Type().NumIn() != in || found.Type().NumOut() != out {
		return found, lacks("the method " + name)
	}
	return found, nil
}

// field follows a path of field names to a value of the given kind.
func (m manager) field(kind reflect.Kind, path ...string) (reflect.Value, error) {
	value := m.value
	for _, name := range path {
		for value.Kind() == reflect.Interface || value.Kind() == reflect.Pointer {
			value = value.Elem()
		}
		if value.Kind() != reflect.Struct {
			return value, lacks(fmt.Sprint("the manager's field ", path))
		}
		value = value.FieldByName(name)
	}
	if value.Kind() != kind {
		return value, lacks(fmt.Sprint("the manager's field ", path))
	}
	return value, nil
}

func (m manager) stream() (string, error) {
	stream, err := m.field(reflect.String, "stream")
	if err != nil {
		return "", err
	}
	return stream.String(), nil
}

func (m manager) outputResources() (labels []string, err error) {
	resources, err := m.field(reflect.Map, "outputs", "resources")
	if err != nil {
		return nil, err
	}
	for _, label := range resources.MapKeys() {
		labels = append(labels, label.String())
	}
	return labels, nil
}

// isStrict reports whether the config sets error_handling.strict, which Benthos
// has from version 4.76. It then rejects a message that a processor failed on,
// instead of giving it to the output.
func (m manager) isStrict() bool {
	strict, ok := m.value.Interface().(interface{ Strict() bool })
	return ok && strict.Strict()
}

// admitFailedMessages exempts the output that is being built from error_handling.strict,
// so that it sees a failed message and stops the replication. The input cannot
// do that alone: a broker retries a rejection for ever, and a fallback hides it.
//
// Each component has its own copy of the manager, so this touches only the output
// and its own `processors`. Benthos reads the field after our constructor returns.
func (m manager) admitFailedMessages() error {
	if !m.isStrict() {
		return nil
	}
	strict, err := m.field(reflect.Bool, "strict")
	if err != nil {
		return err
	}
	if !strict.CanAddr() {
		return lacks("a manager that can be changed")
	}
	// reflect refuses to set an unexported field.
	*(*bool)(unsafe.Pointer(strict.UnsafeAddr())) = false
	return nil
}

// watched holds the types of buffer whose constructors tell us when they run.
var watched = struct {
	sync.Mutex
	// everywhere is those of the global environment, which every later one is a clone of.
	everywhere map[string]bool
	elsewhere  map[bufferIn]bool
}{everywhere: map[string]bool{}, elsewhere: map[bufferIn]bool{}}

type bufferIn struct {
	environment unsafe.Pointer
	name        string
}

// An environment must not be changed while a stream is built from it. So the
// buffers that are registered by now are watched before any stream exists.
func init() {
	global, err := managerOf(service.MockResources())
	if err == nil {
		err = global.watchBuffers()
	}
	if err != nil {
		return // Building an input meets the same error, and can report it.
	}
	for buffer := range watched.elsewhere {
		watched.everywhere[buffer.name] = true
	}
}

// watchBuffers wraps the constructor of each type of buffer in the manager's
// environment, so that building one marks its stream's hub.
func (m manager) watchBuffers() error {
	watched.Lock()
	defer watched.Unlock()
	getEnvironment, err := method(m.value, "Environment", 0, 1)
	if err != nil {
		return err
	}
	environment := getEnvironment.Call(nil)[0]
	listBuffers, err := method(environment, "BufferDocs", 0, 1)
	if err != nil {
		return err
	}
	for _, spec := range listBuffers.Call(nil)[0].Seq2() {
		name, err := manager{spec}.field(reflect.String, "Name")
		if err != nil {
			return err
		}
		buffer := bufferIn{environment.UnsafePointer(), name.String()}
		if watched.everywhere[buffer.name] || watched.elsewhere[buffer] {
			continue
		}
		if err := wrapBuffer(environment, spec); err != nil {
			return err
		}
		watched.elsewhere[buffer] = true
	}
	return nil
}

func wrapBuffer(environment, spec reflect.Value) error {
	clone, err := method(environment, "Clone", 0, 1)
	if err != nil {
		return err
	}
	// The clone keeps the constructor that is about to be replaced.
	build, err := method(clone.Call(nil)[0], "BufferInit", 2, 2)
	if err != nil {
		return err
	}
	add, err := method(environment, "BufferAdd", 2, 1)
	if err != nil {
		return err
	}
	constructor := reflect.MakeFunc(add.Type().In(0), func(configAndManager []reflect.Value) []reflect.Value {
		markBuffered(manager{configAndManager[1]})
		return build.Call(configAndManager)
	})
	add.Call([]reflect.Value{constructor, spec})
	return nil
}

func markBuffered(m manager) {
	stream, err := m.stream()
	shared, ok := m.value.Interface().(sharedValues)
	// A manager that lacks these cannot have built an input of ours.
	if err == nil && ok {
		hubOf(shared, stream).setBuffered()
	}
}

// documentField is the way from a message to where it keeps its parsed body. It is nil
// if a trial shows that this Benthos has none, or parses in another way. That only costs time.
var documentField = sync.OnceValue(func() (index []int) {
	holder := reflect.TypeFor[*service.Message]()
	for _, name := range []string{"part", "data", "structured"} {
		if holder.Kind() != reflect.Pointer || holder.Elem().Kind() != reflect.Struct {
			return nil
		}
		field, exists := holder.Elem().FieldByName(name)
		if !exists {
			return nil
		}
		index = append(index, field.Index...)
		holder = field.Type
	}
	if holder != reflect.TypeFor[any]() {
		return nil
	}
	trial := service.NewMessage([]byte("1"))
	if _, err := trial.AsStructured(); err != nil || *documentIn(trial, index) != json.Number("1") {
		return nil
	}
	return index
})

func documentIn(message *service.Message, index []int) *any {
	return (*any)(unsafe.Pointer(reflect.ValueOf(message).Elem().FieldByIndex(index).UnsafeAddr()))
}

// setParsed leaves a new message as if Benthos had parsed its body into the document.
// SetStructured would drop the body, and other outputs would then get its fields in another order.
func setParsed(message *service.Message, document map[string]any) {
	if index := documentField(); index != nil && document != nil {
		*documentIn(message, index) = document
	}
}
