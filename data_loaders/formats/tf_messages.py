"""The parts of TensorBoard's protocol buffers that are read, declared to the protobuf library.

The numbers are those of event.proto, summary.proto, tensor.proto and the hparams plugin's
plugin_data.proto. TensorBoard itself is far too large to depend on for them.
"""

from google.protobuf import descriptor_pb2, message_factory

# By message, each field's label, type, name and number.
_MESSAGES = {
    "Event": "double wall_time 1; int64 step 2; Summary summary 5; SessionLog session_log 7",
    "SessionLog": "int32 status 1",
    "Summary": "repeated Value value 1",
    "Value": "bytes tag 1; float simple_value 2; Tensor tensor 8; Metadata metadata 9",
    "Tensor": "int32 dtype 1; bytes shape 2; bytes content 4; repeated float float_val 5;"
    " repeated double double_val 6",
    "Metadata": "PluginData plugin_data 1",
    "PluginData": "bytes content 2",
    "HParamsData": "SessionStart session_start 3",
    "SessionStart": "repeated HParam hparams 1",
    "HParam": "bytes name 1; HParamValue value 2",
    "HParamValue": "double number 2; bytes text 3; bool flag 4",
}


def _schema() -> descriptor_pb2.FileDescriptorProto:
    schema = descriptor_pb2.FileDescriptorProto(name="tensorboard_events.proto")
    for message, fields in _MESSAGES.items():
        declared = schema.message_type.add(name=message).field
        for *repeated, type_, name, number in map(str.split, fields.split(";")):
            typed = (
                {"type_name": type_} if type_ in _MESSAGES else {"type": f"TYPE_{type_.upper()}"}
            )
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            declared.add(name=name, number=int(number), label=label, **typed)
    return schema


MESSAGES = message_factory.GetMessages([_schema()])
