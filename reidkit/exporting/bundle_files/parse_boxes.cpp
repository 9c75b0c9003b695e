// The nvinfer box parser for a reidkit detector. The bundle's README has the build command.
#include <algorithm>
#include <string>
#include <vector>

#include "nvdsinfer_custom_impl.h"

extern "C" bool NvDsInferParseReidkit(
    std::vector<NvDsInferLayerInfo> const &layers, NvDsInferNetworkInfo const &network,
    NvDsInferParseDetectionParams const &parameters, std::vector<NvDsInferObjectDetectionInfo> &objects)
{
    const float *boxes = nullptr, *scores = nullptr;
    unsigned int box_count = 0;
    for (const auto &layer : layers) {
        if (std::string(layer.layerName) == "boxes") {
            boxes = static_cast<const float *>(layer.buffer);
        } else if (std::string(layer.layerName) == "scores") {
            scores = static_cast<const float *>(layer.buffer);
            box_count = layer.inferDims.numElements;
        }
    }
    if (!boxes || !scores) return false;

    for (unsigned int index = 0; index < box_count; ++index) {
        if (scores[index] < parameters.perClassPreclusterThreshold[0]) continue;
        const float *box = boxes + 4 * index;
        NvDsInferObjectDetectionInfo object{};
        object.left = std::max(box[0], 0.0f);
        object.top = std::max(box[1], 0.0f);
        object.width = std::min<float>(box[2], network.width) - object.left;
        object.height = std::min<float>(box[3], network.height) - object.top;
        object.detectionConfidence = scores[index];
        if (object.width > 0 && object.height > 0) objects.push_back(object);
    }
    return true;
}

CHECK_CUSTOM_PARSE_FUNC_PROTOTYPE(NvDsInferParseReidkit);
