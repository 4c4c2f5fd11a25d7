# @package algo.encoder
# A ResNet-18 that was trained on ImageNet. Needs the extra `pretrained`.
_target_: fastwam.imitation.ResNetEncoder
weights: timm/resnet18.a1_in1k  # a Hugging Face model, or a folder with its model.safetensors
stages: 2  # of its 4
keypoints: 32
frozen: true  # false trains its convolutions too
