from nasop.client.display.formatting import network, pairs, summarize_configs


def built_in(units, lr):
    hidden = [{"dense": {"units": units}}, {"batchNorm": {}}, {"activation": "relu"}]
    return {
        "model": {"layers": [{"flatten": {}}, *hidden, {"dense": {"units": 10}}]},
        "training": {"epochs": 3, "optimizer": {"name": "Adam", "lr": lr}},
    }


def test_a_network_reads_from_input_to_output():
    assert network(built_in(8, 0.1)) == "flatten > dense(8) > batchNorm > relu > dense(10)"


def test_rows_show_the_network_and_only_the_settings_that_differ():
    lines = summarize_configs([built_in(8, 0.012345), built_in(64, 0.5)])
    assert lines == ["8-bn-relu-10  lr=0.0123", "64-bn-relu-10  lr=0.5"]


def test_nested_layers_are_shown_within_their_block():
    conv = {"conv": {"filters": 8, "kernel": 1}}
    block = {"residual": {"layers": [conv, {"batchNorm": {}}], "shortcut": [{"maxPool": {}}]}}
    config = {"model": {"layers": [{"concat": {"branches": [[], conv, [block]]}}]}}
    assert network(config) == (
        "concat(input | conv(8 kernel=1) | residual(conv(8 kernel=1) > batchNorm | maxPool))"
    )
    assert summarize_configs([config]) == [
        "concat(input | conv8(kernel=1) | residual(conv8(kernel=1)-bn | maxPool))"
    ]


def test_a_factory_is_shown_with_its_arguments():
    config = {"model": {"factory": "nets:make", "args": {"width": 8}}}
    assert [network(config)] == summarize_configs([config]) == ["nets:make(width=8)"]
    assert network({"model": {"factory": "nets:make"}}) == "nets:make"


def test_a_value_that_only_some_trials_have_sets_them_apart():
    values = [{"same": 1, "sgd": {"momentum": 0.9}}, {"same": 1, "sgd": False}]
    assert summarize_configs([{"parameters": each} for each in values]) == [
        "sgd.momentum=0.9",
        "sgd=false",
    ]


def test_a_lone_trial_shows_all_its_values():
    assert summarize_configs([{"parameters": {"a": 1, "b": [1, 2]}}]) == ["a=1 b=[1, 2]"]


def test_names_and_values_stay_on_one_line_and_move_no_cursor():
    assert pairs({"a\nb": "\x1b[2Jc\rd\x08"}) == r"a\nb=c\rd\x08"


def test_a_whole_float_keeps_its_point():
    configs = [{"parameters": {"share": share}} for share in (0.5, 1.0)]
    assert summarize_configs(configs) == ["share=0.5", "share=1.0"]


def test_a_rounded_number_in_the_thousands_has_no_exponent():
    assert pairs({"C": 1249.53, "flops": 1.234e9}, 3) == "C=1250 flops=1.23e+09"


def test_an_exact_number_reads_as_on_the_command_line():
    assert pairs({"lr": 0.1, "epochs": 3.0}, 17) == "lr=0.1 epochs=3"
